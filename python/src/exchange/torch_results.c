/* New torch tensors in host memory, from torch's stable C interface. */
#include "exchange/exchange.h"

/* Python.h comes first. */
#include <dlfcn.h>

enum { MAX_KEYS = 8 };

// clang-format off
#define TORCH_FUNCTIONS(X) \
  X(int32_t, cpu, (void), "aoti_torch_device_type_cpu") \
  X(int32_t, empty_strided, \
    (int64_t, const int64_t *, const int64_t *, int32_t, int32_t, int32_t, void **), \
    "aoti_torch_empty_strided") \
  X(int32_t, data, (void *, void **), "aoti_torch_get_data_ptr") \
  X(int32_t, drop, (void *), "aoti_torch_delete_tensor_object") \
  X(int32_t, to_object, (void *, void *, void **), "torch_tensor_to_pyobject") \
  X(bool, is_profiled, (void), "_ZN2at12hasCallbacksEv") \
  X(bool, is_included, (uint16_t), "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE")
// clang-format on

static struct {
  void *library; /* Set once all the rest is. */
  uint16_t keys[MAX_KEYS];
  int key_count;
#define X(result, name, parameters, symbol) result(*name) parameters;
  TORCH_FUNCTIONS(X)
#undef X
} torch;

PyObject *prepare_torch_results(PyObject *module, PyObject *keys) {
  TAKE_TURN();
  (void)module;
  torch.key_count = (int)Py_MIN(PyTuple_Size(keys), MAX_KEYS);
  for (int i = 0; i < torch.key_count; i++) torch.keys[i] = PyLong_AsLong(PyTuple_GetItem(keys, i));
  if (PyErr_Occurred()) return NULL;
  void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
#define X(result, name, parameters, symbol) \
  if (!library || !(*(void **)&torch.name = dlsym(library, symbol))) Py_RETURN_FALSE;
  TORCH_FUNCTIONS(X)
#undef X
  torch.library = library;
  Py_RETURN_TRUE;
}

bool torch_is_watching(void) {
  if (!torch.library || torch.is_profiled()) return true;
  for (int i = 0; i < torch.key_count; i++)
    if (torch.is_included(torch.keys[i])) return true;
  return false;
}

static bool find_dtype(ndb_dtype dtype, int32_t *out) {
  static const char *const families[] = {[NDB_INT] = "int",         [NDB_UINT] = "uint",
                                         [NDB_FLOAT] = "float",     [NDB_BFLOAT] = "bfloat",
                                         [NDB_COMPLEX] = "complex", [NDB_BOOL] = "bool"};
  static int32_t (*found[NDB_BOOL + 1][5])(void); /* By family and size. */
  int size = __builtin_ctz(dtype.bits) - 3;
  if (dtype.code > NDB_BOOL || !families[dtype.code] || dtype.lanes != 1 || size < 0) return false;
  int32_t (**code)(void) = &found[dtype.code][size];
  if (!*code) {
    char symbol[48];
    snprintf(symbol, sizeof symbol, "aoti_torch_dtype_%s%.0d", families[dtype.code],
             dtype.code == NDB_BOOL ? 0 : dtype.bits);
    if (!(*(void **)code = dlsym(torch.library, symbol))) return false;
  }
  *out = (*code)();
  return true;
}

PyObject *new_torch_tensor(int ndim, const int64_t *shape, ndb_dtype dtype, void **data) {
  int64_t strides[NDB_MAX_DIMS], stride = 1;
  for (int i = ndim - 1; i >= 0; i--) {
    strides[i] = stride;
    stride *= shape[i];
  }
  int32_t code;
  void *tensor, *object = NULL;
  if (!torch.library || !find_dtype(dtype, &code) ||
      torch.empty_strided(ndim, shape, strides, code, torch.cpu(), 0, &tensor))
    return NULL;
  if (torch.data(tensor, data) || torch.to_object(tensor, NULL, &object)) object = NULL;
  torch.drop(tensor);
  return object;
}
