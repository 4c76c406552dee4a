/* Tells Python code, for scopes and leak reports, when an Array is made or closed. */
#include "memory.h"

uint64_t arrays_made;
static PyObject *observer;

static int notify(PyObject *array, bool made) {
  PyObject *held = Py_NewRef(observer); /* The call may replace it. */
  PyObject *result = PyObject_CallFunctionObjArgs(held, array, made ? Py_True : Py_False, NULL);
  Py_DECREF(held);
  Py_XDECREF(result);
  return result ? 0 : -1;
}

static PyObject *set_observer(PyObject *module, PyObject *callable) {
  (void)module;
  PyObject *previous = observer;
  observer = Py_NewRef(callable);
  array_observer = callable == Py_None ? NULL : notify;
  Py_XDECREF(previous);
  Py_RETURN_NONE;
}

static PyObject *count_arrays(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  return PyLong_FromUnsignedLongLong(arrays_made);
}

PyMethodDef observer_functions[] = {
    {"_set_observer", set_observer, METH_O, NULL},
    {"_arrays_made", count_arrays, METH_NOARGS, NULL},
    {0},
};
