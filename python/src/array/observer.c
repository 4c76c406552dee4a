/* Tells Python code, for leak reports, when an Array is made. */
#include "array/array.h"

PyObject *array_observer;

int notify_observer(PyObject *array) {
  PyObject *held = Py_NewRef(array_observer); /* The call may replace it. */
  PyObject *result = PyObject_CallFunctionObjArgs(held, array, NULL);
  Py_DECREF(held);
  Py_XDECREF(result);
  return result ? 0 : -1;
}

static PyObject *set_observer(PyObject *module, PyObject *callable) {
  TAKE_TURN();
  (void)module;
  PyObject *previous = array_observer;
  array_observer = callable == Py_None ? NULL : Py_NewRef(callable);
  Py_XDECREF(previous);
  Py_RETURN_NONE;
}

/* Returns whether the array is an import, which no library records. */
static PyObject *set_origin(PyObject *module, PyObject *args) {
  TAKE_TURN();
  (void)module;
  PyObject *array;
  const char *place;
  if (!PyArg_ParseTuple(args, "O!y", array_type, &array, &place)) return NULL;
  ndb_array *block = hold_block(array);
  if (!block) return NULL;
  bool is_import = block->release == release_python_import;
  ndb_status status = NDB_OK;
  FOR_RUNNING(lib) {
    if (!status && !is_import) status = CALL_LIBRARY(lib, ndb_array_set_origin, block, place);
  }
  release_block(block);
  return status ? NULL : PyBool_FromLong(is_import);
}

PyMethodDef observer_functions[] = {
    {"_set_observer", set_observer, METH_O, NULL},
    {"_set_origin", set_origin, METH_VARARGS, NULL},
    {0},
};
