/* Raising exceptions, and setting them aside. */
#include "runtime/runtime.h"

static PyObject *exception_for(ndb_status status) {
  switch (status) {
    case NDB_ERR_ARGUMENT:
    case NDB_ERR_SHAPE:
    case NDB_ERR_READ_ONLY:
    case NDB_ERR_CLOSED:
      return PyExc_ValueError;
    case NDB_ERR_DTYPE:
      return PyExc_TypeError;
    case NDB_ERR_DEVICE:
    case NDB_ERR_MALFORMED:
      return PyExc_BufferError;
    case NDB_ERR_OUT_OF_MEMORY:
      return PyExc_MemoryError;
    case NDB_ERR_OS:
      return PyExc_OSError;
    default:
      return PyExc_RuntimeError;
  }
}

void *raise_status(ndb_status status, const char *message) {
  static const char go_prefix[] = "ndarray: ";
  if (strncmp(message, go_prefix, sizeof go_prefix - 1) == 0) message += sizeof go_prefix - 1;
  return PyErr_Format(exception_for(status), "%s", message);
}

void *raise_wrong_type(const char *want, PyObject *object) {
  return raise_wrong_type_as(PyExc_TypeError, want, object);
}

void *raise_wrong_type_as(PyObject *error, const char *want, PyObject *object) {
  PyObject *name = PyType_GetQualName(Py_TYPE(object));
  if (name) PyErr_Format(error, "%s, got %U", want, name);
  Py_XDECREF(name);
  return NULL;
}

PyObject *take_exception(void) {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  if (!type) return NULL;
  PyErr_NormalizeException(&type, &exception, &traceback);
  if (traceback) PyException_SetTraceback(exception, traceback);
  Py_DECREF(type);
  Py_XDECREF(traceback);
  return exception;
}

void restore_exception(PyObject *exception) {
  if (exception)
    PyErr_Restore(PyObject_Type(exception), exception, PyException_GetTraceback(exception));
}

static int raise_now(void *exception) {
  restore_exception(exception);
  return -1;
}

void raise_later(void) {
  PyObject *exception = take_exception();
  if (Py_AddPendingCall(raise_now, exception) == 0) return;
  restore_exception(exception);
  PyErr_WriteUnraisable(NULL);
}

void clear_error(void) {
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) raise_later();
  PyErr_Clear();
}
