/* What the arguments of a call point to, from their conversion until it ends. */
#include "call/call.h"

int grow_loans(loans *held) {
  loan *more = PyMem_Malloc(2 * held->capacity * sizeof *more);
  if (!more) {
    PyErr_NoMemory();
    return -1;
  }
  memcpy(more, held->all, held->count * sizeof *more);
  if (held->all != held->few) PyMem_Free(held->all);
  held->all = more;
  held->capacity *= 2;
  return 0;
}

PyObject *keep_object(loans *held, PyObject *object) {
  loan *entry = object ? add_loan(held) : NULL;
  if (entry) return entry->object = object;
  Py_XDECREF(object);
  return NULL;
}

void *keep_memory(loans *held, size_t count, size_t size) {
  loan *entry = add_loan(held);
  if (entry && !(entry->memory = calloc(count ? count : 1, size))) PyErr_NoMemory();
  return entry ? entry->memory : NULL;
}

PyObject *first_tensor(const loans *held) {
  for (size_t i = 0; i < held->count; i++)
    if (held->all[i].block && !held->all[i].is_list) return held->all[i].object;
  return Py_None;
}

static inline int note_loan(const loan *entry) {
  if (!entry->block) return note_writes(entry->object);
  if (!PyErr_Occurred()) return note_write_to(entry->object, entry->block);
  KEEPING_EXCEPTION(note_write_to(entry->object, entry->block));
  return 0;
}

int hand_back_loans(const loans *held) {
  for (const loan *entry = held->all; entry < held->all + held->count; entry++) {
    if (entry->written && note_loan(entry) < 0) return -1;
    if (!entry->block || entry->block->tensor.device.type == NDB_CPU ||
        Py_TYPE(entry->object) == array_type)
      continue;
    if (PyErr_Occurred())
      KEEPING_EXCEPTION(order_hand_back(entry->object, entry->block));
    else if (order_hand_back(entry->object, entry->block) < 0)
      return -1;
  }
  return 0;
}

void give_loans(loans *held) {
  for (loan *entry = held->all; entry < held->all + held->count; entry++) {
    if (entry->block) ndb_block_retain(entry->block);
    entry->memory = NULL;
  }
}

void end_loans(loans *held) {
  for (loan *entry = held->all; entry < held->all + held->count; entry++) {
    if (entry->block) return_tensor(entry->object, entry->block);
    if (entry->memory) free(entry->memory);
    Py_XDECREF(entry->object);
  }
  if (held->all != held->few) PyMem_Free(held->all);
  Py_XDECREF(held->path);
  Py_XDECREF(held->callbacks);
}
