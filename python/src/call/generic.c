/* Picks the instance of a generic function by the dtypes of its arguments. */
#include "call/call.h"

int read_type_parameter(PyObject *description, type_parameter *out) {
  PyObject *dtypes;
  if (!PyArg_ParseTuple(description, "UO!", &out->wanted, &PyTuple_Type, &dtypes)) return -1;
  out->count = (int)Py_MIN(PyTuple_Size(dtypes), MAX_DTYPES);
  for (int i = 0; i < out->count; i++)
    if (parse_dtype(PyTuple_GetItem(dtypes, i), &out->dtypes[i]) < 0) return -1;
  return 0;
}

inline int index_of_dtype(const type_parameter *parameter, ndb_dtype dtype) {
  for (int i = 0; i < parameter->count; i++)
    if (memcmp(&parameter->dtypes[i], &dtype, sizeof dtype) == 0) return i;
  return -1;
}

int require_dtype(const type_parameter *parameter, ndb_dtype dtype) {
  int index = index_of_dtype(parameter, dtype);
  if (index >= 0) return index;
  PyObject *name = dtype_name(dtype);
  if (name) PyErr_Format(PyExc_TypeError, "want %U, got %U", parameter->wanted, name);
  Py_XDECREF(name);
  return -1;
}

static const ndb_array *first_block(const loans *held, size_t from) {
  for (size_t i = from; i < held->count; i++)
    if (held->all[i].block) return held->all[i].block;
  return NULL;
}

int choose_instance(const function *f, PyObject *const *values, char *place, loans *held) {
  int chosen[f->type_parameter_count];
  for (int i = 0; i < f->type_parameter_count; i++) chosen[i] = -1;
  const parameter *parameter = f->parameters;
  for (const value_type *type = f->instances->arguments->inner; type;
       type = type->next, parameter++, values++) {
    if (parameter->varies) continue;
    size_t before = held->count;
    if (put_argument(type, *values, place + type->offset, held) < 0)
      return blame(f->title, type, held);
    int decided = parameter->decides;
    const ndb_array *block = decided < 0 || chosen[decided] >= 0 ? NULL : first_block(held, before);
    if (block &&
        (chosen[decided] = require_dtype(&f->type_parameters[decided], block->tensor.dtype)) < 0)
      return blame(f->title, type, held);
  }
  /* With no tensor to decide, as with an empty list, the first dtype stands. */
  int index = 0;
  for (int i = 0; i < f->type_parameter_count; i++)
    index = index * f->type_parameters[i].count + Py_MAX(chosen[i], 0);
  return index;
}

int put_other_arguments(const function *f, const instance *chosen, PyObject *const *values,
                        const char *early, char *place, loans *held) {
  const value_type *before = f->instances->arguments->inner, *type = chosen->arguments->inner;
  for (int i = 0; type; type = type->next, before = before->next, i++) {
    if (!f->parameters[i].varies)
      memcpy(place + type->offset, early + before->offset, type->size);
    else if (put_argument(type, values[i], place + type->offset, held) < 0)
      return blame(f->title, type, held);
  }
  return 0;
}
