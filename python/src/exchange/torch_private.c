/* Finds what torch_private.h lists, and checks it against a sample. */
#include "exchange/torch_private.h"

/* Python.h comes first. */
#include <dlfcn.h>

struct torch_private torch_private;

void *torch_symbol(const char *name) {
  static void *library; /* The search goes on in the libraries that it needs. */
  if (!library) library = dlopen("libtorch_python.so", RTLD_LAZY | RTLD_NOLOAD);
  return library ? dlsym(library, name) : NULL;
}

static bool find_functions(void) {
#define X(result, name, parameters, symbol) *(void **)&torch_private.name = torch_symbol(symbol);
  TORCH_PRIVATE_FUNCTIONS(X)
  TORCH_OPTIONAL_FUNCTIONS(X)
#undef X
#define X(result, name, parameters, symbol) &&torch_private.name
  return true TORCH_PRIVATE_FUNCTIONS(X);
#undef X
}

/* Up to torch 2.9 the object holds a MaybeOwned<Tensor>, in which a flag comes first. */
static bool find_offset(PyObject *sample, void *implementation) {
  for (size_t word = 0; word < 2; word++) {
    torch_private.tensor_offset = sizeof(PyObject) + word * sizeof(void *);
    if (*unwrap_torch(sample) == implementation) return true;
  }
  return false;
}

bool find_torch_private(void) {
  static bool is_settled;
  if (is_settled || !peek_module(names.torch)) return torch_private.is_usable;
  PyObject *facts = CALL_PYTHON("ndbridge._frameworks.torch_private", "facts", NULL);
  if (!facts) { /* For lack of memory, or because torch is still being imported. */
    clear_error();
    return torch_private.is_usable;
  }
  PyObject *sample, *forward_ad;
  unsigned long long implementation;
  if (!is_settled && facts != Py_None &&
      PyArg_ParseTuple(facts, "OKO", &sample, &implementation, &forward_ad) && find_functions() &&
      find_offset(sample, (void *)implementation)) {
    torch_private.forward_ad = Py_NewRef(forward_ad);
    torch_private.is_usable = true;
  }
  is_settled = true;
  PyErr_Clear();
  Py_DECREF(facts);
  return torch_private.is_usable;
}

bool torch_is_in_dual_level(void) {
  PyObject *level = PyDict_GetItem(torch_private.forward_ad, names._current_level);
  int overflow;
  return !level || !PyLong_Check(level) || PyLong_AsLongAndOverflow(level, &overflow) >= 0;
}
