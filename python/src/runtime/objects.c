/* What the extension's small types have in common. */
#include "runtime/runtime.h"

PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
  PyObject *type = PyType_FromSpec(spec);
  if (type && PyModule_AddType(module, (PyTypeObject *)type) < 0) Py_CLEAR(type);
  return (PyTypeObject *)type;
}

int call_close(PyObject *object) {
  return discard_result(OUTSIDE_TURN(PyObject_CallMethodObjArgs(object, names.close, NULL)));
}
