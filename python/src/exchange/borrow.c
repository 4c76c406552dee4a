/* Tensors that are lent for one call.
 *
 * Most arguments are done with when the call returns. So NumPy arrays and torch tensors in host
 * memory get a quick block: a recycled one that owns nothing, and that becomes a full import only
 * if Go keeps it. A quick path only reads a description. It is validated like any other, and
 * whatever is unusual or invalid takes the general import, which words every refusal. */
#include "exchange/exchange.h"

enum { MAX_SPARE = 16 };

static ndb_array *spare[MAX_SPARE];
static int spare_count;

static ndb_array *new_quick_block(void) {
  ndb_array *block = ndb_block_new(QUICK_DIMS);
  if (!block || !reserve_keeper()) {
    free(block);
    return NULL;
  }
  block->release = release_python_import;
  return block;
}

static bool is_quick(const ndb_array *block) {
  return block->release == release_python_import && !ndb_block_managed(block).pointer;
}

static inline void recycle(ndb_array *block) {
  if (spare_count < MAX_SPARE) {
    spare[spare_count++] = block;
  } else {
    free(block);
    drop_reserved_keeper();
  }
}

inline ndb_array *lend_described(const description *described) {
  ndb_array *block = spare_count ? spare[--spare_count] : new_quick_block();
  if (!block || ndb_block_reuse(block, &described->tensor, described->flags) == NDB_OK)
    return block;
  recycle(block);
  return NULL;
}

/* Each is flattened, so that validation is specialized for what it can describe. */
__attribute__((flatten, noinline)) static ndb_array *borrow_numpy(PyObject *object) {
  description described;
  return describe_numpy(object, &described) ? lend_described(&described) : NULL;
}

__attribute__((flatten, noinline)) static ndb_array *borrow_torch(PyObject *object, bool is_input) {
  description described;
  return describe_torch(object, is_input, &described) ? lend_described(&described) : NULL;
}

inline ndb_array *borrow_quickly(PyObject *object, bool is_input) {
  return Py_TYPE(object) == numpy_type ? borrow_numpy(object) : borrow_torch(object, is_input);
}

inline ndb_array *borrow_tensor(PyObject *object, bool in_place) {
  if (Py_TYPE(object) == array_type) return hold_block(object);
  ndb_array *block = borrow_quickly(object, !in_place);
  if (block) return block;
  import_request request = {.copy = in_place ? CHOICE_NO : CHOICE_NONE,
                            .any_protocol = true,
                            .is_loan = true,
                            .is_input = !in_place};
  return import_object(object, &request);
}

__attribute__((noinline)) void keep_loan(PyObject *object, ndb_array *block) {
  if (Py_TYPE(object) == array_type) return;
  KEEPING_EXCEPTION(if (keep_import(object, block) < 0) clear_error());
}

static inline bool is_shared(const ndb_array *block) {
  return __atomic_load_n(&block->refs, __ATOMIC_ACQUIRE) != 1;
}

inline void return_tensor(PyObject *object, ndb_array *block) {
  if (!block) return;
  bool is_kept = is_shared(block) || (block->lender && is_shared(block->lender));
  if (is_kept) keep_loan(object, block);
  if (!is_kept && is_quick(block))
    recycle(block);
  else
    release_block(block);
}
