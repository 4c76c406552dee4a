/* Lists, maps, structs and pointers as the arguments of a Go function. */
#include "call/call.h"

int locate(loans *held, const char *format, ...) {
  PyObject *refusal = take_exception();
  va_list values;
  va_start(values, format);
  PyObject *step = PyUnicode_FromFormatV(format, values);
  va_end(values);
  PyObject *path = step ? PyUnicode_FromFormat("%U%V", step, held->path, "") : NULL;
  Py_XDECREF(step);
  Py_XDECREF(held->path);
  held->path = path;
  restore_exception(refusal);
  return -1;
}

/* ---- Lists of numbers, from tensors ---- */

bool is_tensor(PyObject *object) {
  return !PyList_CheckExact(object) && !PyTuple_CheckExact(object) &&
         (PyObject_CheckBuffer(object) || PyObject_HasAttr(object, names.__dlpack__));
}

/* Sets *entry to a loan of the tensor, or to NULL if only iterating can read it. */
static int borrow_numbers(PyObject *tensor, loans *held, loan **entry) {
  if (!(*entry = add_loan(held))) return -1;
  loan *borrowed = *entry;
  borrowed->is_list = true;
  borrowed->object = Py_NewRef(tensor);
  if ((borrowed->block = borrow_tensor(tensor, false))) return 0;
  if (!is_refusal(PyErr_Occurred())) return -1;
  PyErr_Clear();
  /* Plain numbers carry no gradient, as in a list of them. */
  if (PyObject_HasAttrString(tensor, "requires_grad")) {
    PyObject *detached =
        check_number(tensor, true) < 0 ? NULL : PyObject_CallMethod(tensor, "detach", NULL);
    if (!detached) return -1;
    Py_DECREF(borrowed->object);
    borrowed->object = detached;
    if ((borrowed->block = borrow_tensor(detached, false))) return 0;
    if (!is_refusal(PyErr_Occurred())) return -1;
    PyErr_Clear();
  }
  *entry = NULL;
  return 0;
}

static bool is_plain_list(const ndb_tensor *tensor, const value_type *element) {
  return tensor->device.type == NDB_CPU && tensor->data && tensor->strides[0] == 1 &&
         memcmp(&tensor->dtype, &element->dtype, sizeof tensor->dtype) == 0 &&
         (uintptr_t)tensor->data % element->align == 0;
}

/* Whether iterating gives one number for each index of the first axis. */
static bool is_column(const ndb_tensor *tensor) {
  for (int axis = 1; axis < tensor->ndim; axis++)
    if (tensor->shape[axis] != 1) return tensor->shape[0] == 0;
  return tensor->ndim > 0;
}

/* Returns 1 if the list is in place, and 0 if its elements must be read one by one. */
static int put_numbers(const value_type *list, PyObject *object, ndb_span *place, loans *held) {
  loan *entry;
  if (borrow_numbers(object, held, &entry) < 0) return -1;
  if (!entry) return 0;
  const ndb_tensor *tensor = &entry->block->tensor;
  if (!is_column(tensor)) {
    PyErr_Format(PyExc_TypeError, "want a tensor with one axis, got %d axes: reshape it first",
                 tensor->ndim);
    return -1;
  }
  if (tensor->ndim == 1 && !held->are_results && is_plain_list(tensor, list->inner)) {
    *place = (ndb_span){tensor->data, tensor->shape[0]};
  } else if (tensor->ndim == 1) {
    *place = (ndb_span){entry->block, NDB_SPAN_OF_TENSOR};
  } else {
    return_tensor(entry->object, entry->block);
    entry->block = NULL;
    return 0;
  }
  return 1;
}

/* ---- Lists and maps ---- */

int put_list(const value_type *type, PyObject *object, ndb_span *place, loans *held) {
  const value_type *element = type->inner;
  int status =
      element->dtype.lanes && is_tensor(object) ? put_numbers(type, object, place, held) : 0;
  if (status) return status < 0 ? -1 : 0;
  bool iterable = PySequence_Check(object) || PyType_GetSlot(Py_TYPE(object), Py_tp_iter);
  if (!iterable || PyUnicode_Check(object)) return wrong_type("want a sequence", object);
  PyObject *items = keep_object(held, OUTSIDE_TURN(PySequence_Tuple(object)));
  if (!items) return -1;
  Py_ssize_t count = PyTuple_Size(items);
  char *data = keep_memory(held, count, element->size);
  if (!data) return -1;
  *place = (ndb_span){data, count};
  for (Py_ssize_t i = 0; i < count; i++)
    if (put_argument(element, PyTuple_GetItem(items, i), data + i * element->size, held) < 0)
      return locate(held, "[%zd]", i);
  return 0;
}

/* A new dict of whatever `**` would take, which the call keeps. Nothing else can change it. */
static PyObject *keep_dict(PyObject *object, const char *want, loans *held) {
  if (!PyDict_Check(object) && !keep_object(held, PyObject_GetAttrString(object, "keys"))) {
    if (!PyErr_ExceptionMatches(PyExc_AttributeError)) return NULL;
    PyErr_Clear();
    return raise_wrong_type(want, object);
  }
  PyObject *dict = keep_object(held, PyDict_New());
  return dict && PyDict_Update(dict, object) == 0 ? dict : NULL;
}

int put_map(const value_type *type, PyObject *object, ndb_span *place, loans *held) {
  const value_type *entry = type->inner, *of_key = entry->inner, *of_value = of_key->next;
  PyObject *dict = keep_dict(object, "want a dict", held), *key, *value;
  char *data = dict ? keep_memory(held, PyDict_Size(dict), entry->size) : NULL;
  if (!data) return -1;
  *place = (ndb_span){data, PyDict_Size(dict)};
  for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value); data += entry->size) {
    if (put_argument(of_key, key, data, held) < 0) {
      Py_CLEAR(held->path);
      return locate(held, "'s key %R", key);
    }
    if (put_argument(of_value, value, data + of_value->offset, held) < 0)
      return locate(held, "[%R]", key);
  }
  return 0;
}

/* ---- Structs and pointers ---- */

/* Fills values, which starts zeroed, with what a dict has for each field. */
static int match_fields(PyObject *dict, PyObject *fields, PyObject **values) {
  PyObject *key, *value;
  for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);) {
    Py_ssize_t index = PySequence_Index(fields, key);
    if (index < 0 && PyErr_ExceptionMatches(PyExc_ValueError)) {
      PyErr_Clear();
      PyErr_Format(PyExc_TypeError, "got the field %R, want only %R", key, fields);
    }
    if (index < 0) return -1;
    values[index] = value;
  }
  return 0;
}

int put_struct(const value_type *type, PyObject *object, char *place, loans *held) {
  PyObject *fields = keep_object(held, PyObject_GetAttrString(type->maker, "_fields"));
  if (!fields) return -1;
  if (!PyTuple_Check(fields) || PyTuple_Size(fields) != type->count)
    return wrong_type("want a named tuple of the struct's fields", type->maker);
  PyObject *values[type->count];
  memset(values, 0, sizeof values);
  /* A named tuple of another type may have its fields in another order. */
  if (PyTuple_CheckExact(object) || PyObject_TypeCheck(object, (PyTypeObject *)type->maker)) {
    if (PyTuple_Size(object) != type->count) {
      PyErr_Format(PyExc_TypeError, "want a value for each of %R, got %zd", fields,
                   PyTuple_Size(object));
      return -1;
    }
    for (Py_ssize_t i = 0; i < type->count; i++) values[i] = PyTuple_GetItem(object, i);
  } else {
    PyObject *dict = keep_dict(object, "want a dict or the struct's named tuple", held);
    if (!dict || match_fields(dict, fields, values) < 0) return -1;
  }
  memset(place, 0, type->size);
  Py_ssize_t i = 0;
  for (const value_type *member = type->inner; member; member = member->next, i++)
    if (values[i] && put_argument(member, values[i], place + member->offset, held) < 0)
      return locate(held, ".%S", PyTuple_GetItem(fields, i));
  return 0;
}

int put_pointer(const value_type *type, PyObject *object, void **place, loans *held) {
  if (!(*place = keep_memory(held, 1, type->inner->size))) return -1;
  return put_argument(type->inner, object, *place, held);
}
