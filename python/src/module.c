/* ndbridge._core. Its state is per process, like the Go runtimes that it loads.
 *
 * Each folder is a layer, and uses only those after it: call, exchange, array, runtime. */
#include "array_type.h"
#include "call/call.h"

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "ndbridge._core",
    .m_doc = "The Array type, and Python's protocols for exchanging it.",
    .m_size = -1,
};

static int init(PyObject *module) {
#ifdef Py_GIL_DISABLED
  if (PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0) return -1;
#endif
  init_visits();
  if (init_arguments() < 0 || init_exit() < 0 || init_signals() < 0 || init_libraries() < 0)
    return -1;
  if (init_import() < 0 || init_array_type(module) < 0) return -1;
  if (init_scopes(module) < 0 || init_shared(module) < 0 || init_handles(module) < 0) return -1;
  if (init_callbacks(module) < 0 || init_started(module) < 0) return -1;
  if (init_forks() < 0) return -1;
  PyMethodDef *lists[] = {settings_functions, stats_functions, create_functions,
                          observer_functions, span_functions,  exchange_functions,
                          cuda_functions,     call_functions,  operator_functions,
                          xla_functions,      log_functions,   profile_functions};
  for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
    if (PyModule_AddFunctions(module, lists[i]) < 0) return -1;
  return PyModule_AddStringConstant(module, "__version__", NDB_VERSION);
}

PyMODINIT_FUNC PyInit__core(void) {
#ifndef Py_GIL_DISABLED
  /* Python 3.14t imports a file that is named abi3, although its objects have another layout. */
  if (strstr(Py_GetVersion(), "free-threading")) {
    PyErr_SetString(PyExc_ImportError,
                    "this ndbridge was built for a Python with the GIL: install it with this one");
    return NULL;
  }
#endif
  PyObject *module = PyModule_Create(&definition);
  if (module && init(module) < 0) Py_CLEAR(module);
  return module;
}
