/* ndbridge._core. Its state is per process, like the Go runtimes that it loads. */
#include "call.h"
#include "memory.h"
#include "shim.h"
#include "stream.h"

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "ndbridge._core",
    .m_doc = "The Array type, and Python's protocols for exchanging it.",
    .m_size = -1,
};

static int init(PyObject *module) {
  if (init_arguments() < 0 || init_release() < 0 || init_libraries() < 0) return -1;
  if (init_array(module) < 0 || init_dlpack_method() < 0) return -1;
  if (init_exchange() < 0 || init_import() < 0) return -1;
  if (PyModule_AddFunctions(module, array_functions) < 0) return -1;
  if (PyModule_AddFunctions(module, import_functions) < 0) return -1;
  if (PyModule_AddFunctions(module, call_functions) < 0) return -1;
  if (PyModule_AddFunctions(module, cuda_functions) < 0) return -1;
  if (init_memory(module) < 0) return -1;
  return PyModule_AddStringConstant(module, "__version__", NDB_VERSION);
}

PyMODINIT_FUNC PyInit__core(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && init(module) < 0) Py_CLEAR(module);
  return module;
}
