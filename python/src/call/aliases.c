/* Arguments that live on in a call's results: those that Go returns, and those that an iterator
 * goes on writing. */
#include "call/call.h"

static uintptr_t root_of(const loan *entry) {
  return entry->block ? (uintptr_t)ndb_block_root(entry->block) : 0;
}

static int compare_roots(const void *first, const void *second) {
  uintptr_t a = root_of(first), b = root_of(second);
  return (a > b) - (a < b);
}

PyObject *argument_under(loans *held, ndb_array *result) {
  if (!result->lender) return NULL;
  if (!held->sorted) qsort(held->all, held->count, sizeof *held->all, compare_roots);
  held->sorted = true;
  const loan *found =
      bsearch(&(loan){.block = result}, held->all, held->count, sizeof *held->all, compare_roots);
  return found ? found->object : NULL;
}

/* The block stands for its addresses, which may be watched under another name. */
static PyObject *written_tensor(const loan *entry) {
  if (!entry->block) return Py_NewRef(entry->object);
  PyObject *capsule = block_capsule(entry->block);
  PyObject *pair = capsule ? PyTuple_Pack(2, entry->object, capsule) : NULL;
  Py_XDECREF(capsule);
  return pair;
}

PyObject *written_tensors(const loans *held) {
  Py_ssize_t count = 0;
  for (size_t i = 0; i < held->count; i++) count += held->all[i].written;
  PyObject *tuple = PyTuple_New(count);
  for (size_t i = 0; tuple && i < held->count; i++) {
    if (!held->all[i].written) continue;
    PyObject *item = written_tensor(&held->all[i]);
    if (!item || PyTuple_SetItem(tuple, --count, item) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static int note_each(PyObject *written) {
  if (!PyTuple_CheckExact(written)) return note_write(written);
  for (Py_ssize_t i = 0; i < Py_SIZE(written); i++)
    if (note_each(PyTuple_GetItem(written, i)) < 0) return -1;
  return 0;
}

int note_writes(PyObject *written) {
  if (!PyErr_Occurred()) return note_each(written);
  KEEPING_EXCEPTION(note_each(written));
  return 0;
}
