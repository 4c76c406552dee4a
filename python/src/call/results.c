/* The results of a Go function as Python objects. */
#include "call/call.h"

static PyObject *take(const value_type *, const void *place, delivery *);

static PyObject *make_scalar(const value_type *type, const void *place) {
  const float *floats = place;
  const double *doubles = place;
  switch (type->code) {
    case '?':
      return PyBool_FromLong(*(const bool *)place);
    case 'f':
      return PyFloat_FromDouble(floats[0]);
    case 'd':
      return PyFloat_FromDouble(doubles[0]);
    case 'F':
      return PyComplex_FromDoubles(floats[0], floats[1]);
    case 'D':
      return PyComplex_FromDoubles(doubles[0], doubles[1]);
  }
  uint64_t bits = 0;
  memcpy(&bits, place, type->size); /* Every supported machine is little-endian. */
  int spare = 64 - 8 * (int)type->size;
  return type->code >= 'a' ? PyLong_FromLongLong((int64_t)(bits << spare) >> spare)
                           : PyLong_FromUnsignedLongLong(bits);
}

static PyObject *take_span(const value_type *type, const ndb_span *span, delivery *to) {
  PyObject *result = NULL;
  if (!to->failed)
    result = type->code == 's'   ? PyUnicode_DecodeUTF8(span->data, span->count, "surrogateescape")
             : type->code == 'y' ? PyBytes_FromStringAndSize(span->data, span->count)
                                 : PyList_New(span->count);
  to->failed = !result;
  for (size_t i = 0; type->code != 's' && type->code != 'y' && i < span->count; i++) {
    PyObject *item = take(type->inner, (char *)span->data + i * type->inner->size, to);
    if (item) PyList_SetItem(result, i, item);
  }
  free(span->data);
  if (to->failed) Py_CLEAR(result);
  return result;
}

static PyObject *take_map(const value_type *type, const ndb_span *span, delivery *to) {
  PyObject *pairs = take_span(type, span, to), *dict = pairs ? PyDict_New() : NULL;
  if (dict && PyDict_MergeFromSeq2(dict, pairs, true) < 0) Py_CLEAR(dict);
  Py_XDECREF(pairs);
  return dict;
}

static PyObject *take_pointer(const value_type *type, void *target, delivery *to) {
  if (!target) return to->failed ? NULL : Py_NewRef(Py_None);
  PyObject *value = take(type->inner, target, to);
  free(target);
  return value;
}

PyObject *take_members(const value_type *type, const char *place, delivery *to) {
  PyObject *tuple = to->failed ? NULL : PyTuple_New(type->count);
  to->failed = !tuple;
  Py_ssize_t i = 0;
  for (const value_type *member = type->inner; member; member = member->next) {
    PyObject *item = take(member, place + member->offset, to);
    if (item) PyTuple_SetItem(tuple, i++, item);
  }
  if (to->failed) Py_CLEAR(tuple);
  if (!tuple || !type->maker) return tuple;
  PyObject *named = PyObject_CallObject(type->maker, tuple);
  Py_DECREF(tuple);
  return named;
}

static PyObject *take_tensor(ndb_array *block, delivery *to) {
  if (to->failed) {
    release_block(block);
    return NULL;
  }
  if (!block) Py_RETURN_NONE;
  bool converts = to->framework != Py_None && to->arguments;
  PyObject *argument = converts ? argument_under(to->arguments, block) : NULL;
  PyObject *view = view_of_source(to->framework, block, argument);
  if (view != Py_None) {
    release_block(block);
    return view;
  }
  Py_DECREF(view);
  PyObject *array = wrap_block(block);
  if (!array || to->framework == Py_None) return array;
  PyObject *tensor = PyObject_CallMethodObjArgs(array, to->framework, NULL);
  Py_DECREF(array);
  return tensor;
}

static PyObject *take_handle(PyObject *maker, uint64_t handle, delivery *to) {
  if (!handle) return to->failed ? NULL : Py_NewRef(Py_None);
  if (to->failed) {
    release_handle(to->link, handle);
    return NULL;
  }
  PyObject *reference = new_reference(to->link, handle);
  if (!reference) return NULL;
  PyObject *object = PyObject_CallMethod(maker, "_adopt", "OO", reference, to->framework);
  if (object && to->arguments && PyIter_Check(object)) {
    PyObject *written = written_tensors(to->arguments);
    if (!written)
      Py_CLEAR(object);
    else if (Py_SIZE(written) > 0)
      set_written(reference, written);
    else
      Py_DECREF(written);
  }
  Py_DECREF(reference);
  return object;
}

/* Once anything has failed, this frees the value and returns NULL. */
static PyObject *take(const value_type *type, const void *place, delivery *to) {
  PyObject *result;
  switch (type->code) {
    case 's':
    case 'y':
    case '[':
      result = take_span(type, place, to);
      break;
    case '{':
      result = take_map(type, place, to);
      break;
    case '*':
      result = take_pointer(type, *(void *const *)place, to);
      break;
    case '(':
      result = take_members(type, place, to);
      break;
    case 'A':
    case 'W':
      result = take_tensor(*(ndb_array *const *)place, to);
      break;
    case 'o':
      result = take_handle(type->maker, *(const uint64_t *)place, to);
      break;
    default:
      result = to->failed ? NULL : make_scalar(type, place);
  }
  to->failed = !result;
  return result;
}

PyObject *take_results(const value_type *results, const void *place, delivery *to) {
  if (results->count == 0) return to->failed ? NULL : Py_NewRef(Py_None);
  return take(results->count == 1 ? results->inner : results, place, to);
}
