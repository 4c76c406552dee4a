/* Tells autograd of our writes.
 *
 * torch notices a stale tensor by a version counter that its views share. Tensors that share
 * memory through us have separate counters, and that memory may be written under any name. So
 * each tensor that we have imported or made is watched by its addresses. */
#include "exchange/exchange.h"
#include "exchange/torch_private.h"

static range_set watches;
static watch *ended; /* Atomic. Watches of exports whose memory torch has given back. */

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

static torch_counter *counter_of(const watch *found) {
  return found->counter ? found->counter : torch_counter_of(found->tensor);
}

static void read_version(range *addresses, void *any) {
  watch *found = (watch *)addresses;
  found->version = torch_version(counter_of(found));
  *(bool *)any = true;
}

static void bump_unless_bumped(range *addresses, void *unused) {
  (void)unused;
  torch_counter *counter = counter_of((watch *)addresses);
  if (torch_version(counter) == ((watch *)addresses)->version) bump_torch_counter(counter);
}

/* Many watches may share a counter, which is bumped once. */
static void bump_privately(PyObject *tensor, const range *written) {
  bool any = false;
  if (written) visit_overlaps(&watches, written->start, written->end, read_version, &any);
  if (tensor) bump_torch_counter(torch_counter_of(tensor));
  if (any) visit_overlaps(&watches, written->start, written->end, bump_unless_bumped, NULL);
}

static void add_tensor(range *addresses, void *list) {
  if (!PyErr_Occurred()) PyList_Append(list, ((watch *)addresses)->tensor);
}

/* Python code may change the watches, so the tensors are gathered first. */
static int bump_publicly(PyObject *tensor, const range *written) {
  PyObject *list = tensor ? Py_BuildValue("[O]", tensor) : PyList_New(0);
  if (list && written) visit_overlaps(&watches, written->start, written->end, add_tensor, list);
  int status = PyErr_Occurred() ? -1 : 0;
  if (status == 0 && Py_SIZE(list) > 0)
    status = discard_result(CALL_PYTHON("ndbridge._frameworks.torch", "note_writes", list));
  Py_XDECREF(list);
  return status;
}

int note_write_to(PyObject *object, const ndb_array *block) {
  PyObject *tensor = is_torch_tensor(object) ? object : NULL;
  range addresses;
  bool may_be_watched = block && has_ranges(&watches) && find_addresses(block, &addresses);
  if (may_be_watched)
    forget_ended();
  else if (!tensor)
    return 0;
  const range *written = may_be_watched ? &addresses : NULL;
  if (!torch_private.is_usable) return bump_publicly(tensor, written);
  bump_privately(tensor, written);
  return 0;
}

int note_write(PyObject *object) {
  ndb_array *block =
      Py_TYPE(object) == array_type ? ((ArrayObject *)object)->block : block_in_capsule(object);
  return note_write_to(object, block);
}
