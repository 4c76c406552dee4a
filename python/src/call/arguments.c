/* Python objects as the arguments of a Go function. */
#include <math.h>

#include "call/call.h"

int wrong_type(const char *want, PyObject *object) {
  raise_wrong_type(want, object);
  return -1;
}

/* Lets JAX's error for a traced argument say what a Go function needs. */
static int explain(const char *title, PyObject *name) {
  PyObject *error = take_exception(), *place = PyUnicode_FromFormat("%s(%U)", title, name);
  if (!place ||
      discard_result(CALL_PYTHON("ndbridge._frameworks.jax", "explain", error, place)) < 0)
    clear_error();
  Py_XDECREF(place);
  restore_exception(error);
  return -1;
}

int blame(const char *title, const value_type *type, const loans *held) {
  PyObject *kind = PyErr_Occurred(), *name = type->parameter;
  if (!is_refusal(kind)) return PyErr_ExceptionMatches(PyExc_TypeError) ? explain(title, name) : -1;
  PyObject *refusal = take_exception();
  if (held->path)
    PyErr_Format(kind, "%s(%U): %S, at %U%U", title, name, refusal, name, held->path);
  else
    PyErr_Format(kind, "%s(%U): %S", title, name, refusal);
  Py_DECREF(refusal);
  return -1;
}

static int too_large(PyObject *object, const char *family, size_t size) {
  PyErr_Format(PyExc_OverflowError, "%R does not fit in %s%zu", object, family, 8 * size);
  return -1;
}

static int put_bool(PyObject *object, bool *place) {
  if (!PyNumber_Check(object)) return wrong_type("want bool", object);
  int truth = check_number(object, true) < 0 ? -1 : PyObject_IsTrue(object);
  *place = truth > 0;
  return truth < 0 ? -1 : 0;
}

static int put_integer(PyObject *object, bool is_signed, size_t size, void *place) {
  if (!PyIndex_Check(object)) return wrong_type("want int", object);
  PyObject *number = check_number(object, true) < 0 ? NULL : PyNumber_Index(object);
  if (!number) return -1;
  uint64_t bits =
      is_signed ? (uint64_t)PyLong_AsLongLong(number) : PyLong_AsUnsignedLongLong(number);
  Py_DECREF(number);
  int spare = 64 - 8 * (int)size;
  uint64_t kept =
      is_signed ? (uint64_t)((int64_t)(bits << spare) >> spare) : bits << spare >> spare;
  if (kept != bits || (bits == UINT64_MAX && PyErr_Occurred())) {
    PyErr_Clear();
    return too_large(object, is_signed ? "int" : "uint", size);
  }
  memcpy(place, &bits, size); /* Every supported machine is little-endian. */
  return 0;
}

static int put_part(PyObject *object, double value, size_t size, void *place) {
  if (size == sizeof value)
    *(double *)place = value;
  else if (isinf(*(float *)place = (float)value) && !isinf(value))
    return too_large(object, "float", size);
  return 0;
}

static int put_float(PyObject *object, size_t size, void *place) {
  if (!PyNumber_Check(object)) return wrong_type("want float", object);
  if (check_number(object, false) < 0) return -1;
  double value = PyFloat_AsDouble(object);
  return value == -1 && PyErr_Occurred() ? -1 : put_part(object, value, size, place);
}

static int put_complex(PyObject *object, size_t size, char *place) {
  if (!PyNumber_Check(object)) return wrong_type("want complex", object);
  if (check_number(object, true) < 0) return -1;
  PyObject *number = PyObject_CallFunctionObjArgs((PyObject *)&PyComplex_Type, object, NULL);
  if (!number) return -1;
  double real = PyComplex_RealAsDouble(number), imaginary = PyComplex_ImagAsDouble(number);
  Py_DECREF(number);
  if (put_part(object, real, size / 2, place) < 0) return -1;
  return put_part(object, imaginary, size / 2, place + size / 2);
}

/* Takes bytes, or a contiguous memoryview that nothing else can release. NULL passes through. */
static int point_to_bytes(PyObject *bytes, ndb_span *place, loans *held) {
  Py_buffer view;
  if (!keep_object(held, bytes) || PyObject_GetBuffer(bytes, &view, PyBUF_SIMPLE) < 0) return -1;
  *place = (ndb_span){view.len ? view.buf : "", view.len}; /* NULL would stand for nil. */
  PyBuffer_Release(&view);
  if (!held->are_results) return 0;
  void *copy = keep_memory(held, place->count, 1);
  if (copy) place->data = memcpy(copy, place->data, place->count);
  return copy ? 0 : -1;
}

static int put_bytes(PyObject *object, ndb_span *place, loans *held) {
  PyObject *bytes = PyBytes_CheckExact(object)
                        ? Py_NewRef(object)
                        : CALL_PYTHON("ndbridge._array.byte_strings", "bytes_of", object);
  return point_to_bytes(bytes, place, held);
}

static int put_text(PyObject *object, ndb_span *place, loans *held) {
  if (!PyUnicode_Check(object)) {
    if (!PyObject_HasAttrString(object, "__fspath__")) return wrong_type("want str", object);
    if (!(object = keep_object(held, PyOS_FSPath(object)))) return -1;
    if (PyBytes_Check(object)) return point_to_bytes(Py_NewRef(object), place, held);
  }
  /* A file name that is not UTF-8 comes back as the bytes that it was. */
  return point_to_bytes(PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape"), place, held);
}

static int put_handle(PyObject *class, PyObject *object, uint64_t *place, loans *held) {
  if (!PyObject_TypeCheck(object, (PyTypeObject *)class)) {
    PyObject *name = PyType_GetName((PyTypeObject *)class);
    PyObject *want = name ? PyUnicode_FromFormat("want %U", name) : NULL;
    const char *text = want ? PyUnicode_AsUTF8AndSize(want, NULL) : NULL;
    if (text) raise_wrong_type(text, object);
    Py_XDECREF(name);
    Py_XDECREF(want);
    return -1;
  }
  PyObject *written;
  if (handle_of(object, place, &written) < 0) return -1;
  if (written && !keep_object(held, written)) return -1;
  if (written) held->all[held->count - 1].written = true;
  /* Go would take it for nil, where a parameter is optional. */
  if (*place == 0) {
    PyErr_SetString(PyExc_ValueError, "the object is NULL: its __init__ has not run");
    return -1;
  }
  if (!held->are_results) return 0;
  PyObject *key = PyLong_FromUnsignedLongLong(*place);
  int status = key ? PyDict_SetItem(held->kept, key, object) : -1;
  Py_XDECREF(key);
  return status;
}

static inline int put_tensor(const value_type *type, PyObject *object, ndb_array **place,
                             loans *held) {
  loan *entry = add_loan(held);
  if (!entry) return -1;
  entry->object = Py_NewRef(object);
  if (!(*place = entry->block = borrow_for(held, object, type->code == 'W'))) return -1;
  entry->written = type->written && !(entry->block->flags & NDB_FLAG_READ_ONLY);
  /* A callback's result stays with Go, so there is no later moment to tell autograd. */
  return entry->written && held->are_results ? note_writes(object) : 0;
}

/* Kept apart, so that put_argument is small enough to inline. */
__attribute__((noinline)) static int put_value(const value_type *type, PyObject *object,
                                               void *place, loans *held) {
  switch (type->code) {
    case '?':
      return put_bool(object, place);
    case 'f':
    case 'd':
      return put_float(object, type->size, place);
    case 'F':
    case 'D':
      return put_complex(object, type->size, place);
    case 's':
      return put_text(object, place, held);
    case 'y':
      return put_bytes(object, place, held);
    case '[':
      return put_list(type, object, place, held);
    case '{':
      return put_map(type, object, place, held);
    case '(':
      return put_struct(type, object, place, held);
    case '*':
      return put_pointer(type, object, place, held);
    case 'c':
      return put_callback(type, object, place, held);
    case 'o':
      return put_handle(type->maker, object, place, held);
    default:
      return put_integer(object, type->code >= 'a', type->size, place);
  }
}

inline int put_argument(const value_type *type, PyObject *object, void *place, loans *held) {
  if (object == Py_None && type->optional) {
    memset(place, 0, type->size);
    return 0;
  }
  if (type->code == 'A' || type->code == 'W') return put_tensor(type, object, place, held);
  return put_value(type, object, place, held);
}
