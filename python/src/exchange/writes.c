/* Tells autograd of our writes.
 *
 * torch notices a stale tensor by a version counter that its views share. Tensors that share
 * memory through us have separate counters, and that memory may be written under any name. So
 * each tensor that we have imported or made is watched by its addresses. */
#include "exchange/exchange.h"
#include "exchange/torch_private.h"

static range_set watches;
static watch *ended; /* Atomic. Watches of exports whose memory torch has given back. */

static int bump_tensor(PyObject *tensor) {
  if (!torch_private.is_usable)
    return discard_result(CALL_PYTHON("ndbridge._frameworks.torch", "note_write", tensor));
  bump_torch_counter(torch_counter_of(tensor));
  return 0;
}

static bool find_addresses(const ndb_array *block, range *out) {
  ndb_extent extent = ndb_block_extent(block);
  uintptr_t first = (uintptr_t)block->tensor.data + block->tensor.byte_offset;
  out->start = first + extent.start;
  out->end = first + extent.end;
  return out->start < out->end;
}

/* ---- Imports ---- */

void watch_import(watch *watch, PyObject *tensor, const ndb_array *block) {
  watch->counter = NULL;
  watch->tensor = find_addresses(block, &watch->addresses) ? tensor : NULL;
  if (watch->tensor) add_range(&watches, &watch->addresses);
}

void unwatch_import(watch *watch) {
  if (watch->tensor) remove_range(&watches, &watch->addresses);
}

/* ---- Exports. Holding the tensor would keep its memory for ever, so these hold its counter. */

typedef struct export_watch {
  watch watch;
  void (*release)(ndb_array *); /* The block's own. */
  watch *next_ended;
} export_watch;

/* torch calls its deleters on any thread, so this leaves the rest for one that has the GIL. */
static void end_export_watch(ndb_array *block) {
  export_watch *export = (export_watch *)block->context;
  block->release = export->release;
  export->next_ended = __atomic_load_n(&ended, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(&ended, &export->next_ended, &export->watch, true,
                                      __ATOMIC_RELEASE, __ATOMIC_RELAXED));
  block->release(block);
}

static void forget_ended(void) {
  if (!__atomic_load_n(&ended, __ATOMIC_RELAXED)) return;
  watch *all = __atomic_exchange_n(&ended, NULL, __ATOMIC_ACQUIRE);
  for (watch *each = all; each; each = ((export_watch *)each)->next_ended)
    remove_range(&watches, &each->addresses);
  for (watch *each; (each = all); free(each)) { /* Only now, since this may give up the GIL. */
    all = ((export_watch *)each)->next_ended;
    if (each->counter) release_torch_counter(each->counter);
    Py_XDECREF(each->tensor);
  }
}

int watch_export(PyObject *tensor, ndb_array *alias) {
  forget_ended();
  watch found = {0};
  if (!find_addresses(alias, &found.addresses)) return 0;
  if (torch_private.is_usable) {
    if (!(found.counter = torch_counter_of(tensor))) return 0;
  } else if (!(found.tensor = CALL_PYTHON("ndbridge._frameworks.torch", "counter_of", tensor))) {
    return -1;
  }
  export_watch *export = malloc(sizeof *export);
  if (!export) {
    Py_XDECREF(found.tensor);
    return discard_result(PyErr_NoMemory());
  }
  if (found.counter) retain_torch_counter(found.counter);
  *export = (export_watch){found, alias->release, NULL};
  alias->context = (uintptr_t)export;
  alias->release = end_export_watch;
  add_range(&watches, &export->watch.addresses);
  return 0;
}

/* ---- Writes ---- */

/* The tensors that only Python can bump. It may change the watches, so that waits. */
typedef struct postponed {
  PyObject *tensors;
  bool failed;
} postponed;

static void bump_watched(range *addresses, void *context) {
  const watch *found = (watch *)addresses;
  postponed *later = context;
  if (torch_private.is_usable)
    bump_torch_counter(found->counter ? found->counter : torch_counter_of(found->tensor));
  else if (!later->failed)
    later->failed = PyList_Append(later->tensors, found->tensor) < 0;
}

static int note_block_write(const ndb_array *block) {
  range written;
  if (!has_ranges(&watches) || !find_addresses(block, &written)) return 0;
  postponed later = {NULL, false};
  if (!torch_private.is_usable && !(later.tensors = PyList_New(0))) return -1;
  forget_ended();
  visit_overlaps(&watches, written.start, written.end, bump_watched, &later);
  for (Py_ssize_t i = 0; later.tensors && !later.failed && i < Py_SIZE(later.tensors); i++)
    later.failed = bump_tensor(PyList_GetItem(later.tensors, i)) < 0;
  Py_XDECREF(later.tensors);
  return later.failed ? -1 : 0;
}

int note_write_to(PyObject *object, const ndb_array *block) {
  if (is_torch_tensor(object) && bump_tensor(object) < 0) return -1;
  return block ? note_block_write(block) : 0;
}

int note_write(PyObject *object) {
  ndb_array *block =
      Py_TYPE(object) == array_type ? ((ArrayObject *)object)->block : block_in_capsule(object);
  return note_write_to(object, block);
}
