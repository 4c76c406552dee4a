/* What the call of an operator needs of torch. Its results come from torch's stable C interface.
 * Without the private symbols we cannot know who is watching, and so every call is dispatched. */
#include "call/operator.h"
#include "exchange/torch_private.h"

enum { MAX_KEYS = 8, TORCH_CPU = 0, TORCH_CUDA = 1 };

// clang-format off
#define TORCH_FUNCTIONS(X) \
  X(int32_t, empty_strided, \
    (int64_t, const int64_t *, const int64_t *, int32_t, int32_t, int32_t, void **), \
    "aoti_torch_empty_strided") \
  X(int32_t, data, (void *, void **), "aoti_torch_get_data_ptr") \
  X(int32_t, drop, (void *), "aoti_torch_delete_tensor_object") \
  X(int32_t, device_type, (torch_tensor, int32_t *), "aoti_torch_get_device_type") \
  X(int32_t, scalar_type, (torch_tensor, int32_t *), "aoti_torch_get_dtype")
// clang-format on

static struct {
  PyObject *tensor_type, *parameter_type, *is_grad_enabled, *requires_grad;
  bool has_functions, is_private;
  uint16_t cpu_autocast, gpu_autocast, watching_keys[MAX_KEYS];
  int key_count;
  int32_t float16, bfloat16;
  int32_t (*to_object)(void *, void *, void **); /* From torch 2.14. */
#define X(result, name, parameters, symbol) result(*name) parameters;
  TORCH_FUNCTIONS(X)
#undef X
} torch;

static bool find_scalar_type(ndb_dtype dtype, int32_t *out) {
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
    if (!(*(void **)code = torch_symbol(symbol))) return false;
  }
  *out = (*code)();
  return true;
}

static bool find_functions(void) {
#define X(result, name, parameters, symbol) \
  if (!(*(void **)&torch.name = torch_symbol(symbol))) return false;
  TORCH_FUNCTIONS(X)
#undef X
  *(void **)&torch.to_object = torch_symbol("torch_tensor_to_pyobject");
  return find_scalar_type((ndb_dtype){NDB_FLOAT, 16, 1}, &torch.float16) &&
         find_scalar_type((ndb_dtype){NDB_BFLOAT, 16, 1}, &torch.bfloat16);
}

PyObject *prepare_torch(PyObject *module, PyObject *args) {
  TAKE_TURN();
  (void)module;
  PyObject *tensor_type, *keys;
  if (!PyArg_ParseTuple(args, "OOO(HH)O!", &tensor_type, &torch.parameter_type,
                        &torch.is_grad_enabled, &torch.cpu_autocast, &torch.gpu_autocast,
                        &PyTuple_Type, &keys) ||
      !(torch.requires_grad = PyUnicode_InternFromString("requires_grad")))
    return NULL;
  torch.key_count = (int)Py_MIN(PyTuple_Size(keys), MAX_KEYS);
  for (int i = 0; i < torch.key_count; i++)
    torch.watching_keys[i] = PyLong_AsLong(PyTuple_GetItem(keys, i));
  if (PyErr_Occurred()) return NULL;
  torch.has_functions = find_functions();
  torch.is_private = torch.has_functions && torch.key_count > 0 && find_torch_private();
  Py_INCREF(args);
  torch.tensor_type = tensor_type;
  Py_RETURN_NONE;
}

/* Takes an answer of torch's. A failure counts as true, which leaves the call to Python. */
static bool is_true(PyObject *answer) {
  if (!answer) clear_error();
  Py_XDECREF(answer);
  return answer != Py_False;
}

static bool has_plain_type(PyObject *object) {
  PyObject *type = (PyObject *)Py_TYPE(object);
  return torch.tensor_type && (type == torch.tensor_type || type == torch.parameter_type);
}

bool survey_torch(PyObject *object, torch_survey *survey) {
  if (!has_plain_type(object)) return false;
  if (!torch.is_private) {
    survey->needs_gradient |= is_true(PyObject_GetAttr(object, torch.requires_grad)) &&
                              is_true(PyObject_CallNoArgs(torch.is_grad_enabled));
    return true;
  }
  torch_tensor tensor = unwrap_torch(object);
  int32_t device, scalar_type;
  if (torch.device_type(tensor, &device) || torch.scalar_type(tensor, &scalar_type)) return false;
  survey->needs_gradient |= torch_private.requires_grad(*tensor) && torch_private.is_grad_enabled();
  survey->is_on_gpu |= device == TORCH_CUDA;
  survey->is_elsewhere |= device != TORCH_CPU && device != TORCH_CUDA;
  survey->is_half |= scalar_type == torch.float16 || scalar_type == torch.bfloat16;
  return true;
}

bool torch_is_watching(const torch_survey *survey) {
  if (!torch.is_private || survey->is_elsewhere || torch_private.is_profiled() ||
      (survey->is_half && !(torch_private.is_excluded(torch.cpu_autocast) &&
                            torch_private.is_excluded(torch.gpu_autocast))))
    return true;
  for (int i = 0; i < torch.key_count; i++)
    if (torch_private.is_included(torch.watching_keys[i])) return true;
  return false;
}

ndb_array *lend_resolved(PyObject *object) {
  const exchange_table *table = torch.is_private || !find_torch() ? NULL : torch_table_for(NULL);
  description described;
  ndb_tensor *tensor = &described.tensor;
  if (!table || !table->tensor_from_object || !has_plain_type(object)) return NULL;
  if (table->tensor_from_object(object, tensor) < 0 || check_has_storage(object, tensor) < 0) {
    clear_error();
    return NULL;
  }
  described.flags = NDB_FLAG_READ_ONLY;
  return tensor->device.type == NDB_CPU && tensor->ndim <= QUICK_DIMS ? lend_described(&described)
                                                                      : NULL;
}

PyObject *new_torch_tensor(ndb_tensor *wanted) {
  const int64_t *shape = wanted->shape;
  ndb_dtype dtype = wanted->dtype;
  int32_t ndim = wanted->ndim, device = wanted->device.type == NDB_CUDA ? TORCH_CUDA : TORCH_CPU;
  int64_t strides[NDB_MAX_DIMS], stride = 1, bytes;
  for (int i = ndim - 1; i >= 0; i--) {
    strides[i] = stride;
    if (__builtin_mul_overflow(stride, Py_MAX(shape[i], 1), &stride)) return NULL;
  }
  int32_t code;
  void *tensor, *object = NULL;
  if (!torch.has_functions || (!torch.is_private && !torch.to_object) ||
      __builtin_mul_overflow(stride, dtype.bits, &bytes) || !find_scalar_type(dtype, &code) ||
      torch.empty_strided(ndim, shape, strides, code, device, wanted->device.id, &tensor))
    return NULL;
  if (torch.data(tensor, &wanted->data) == 0) {
    if (torch.is_private)
      object = torch_private.wrap(tensor);
    else if (torch.to_object(tensor, NULL, &object))
      object = NULL;
  }
  torch.drop(tensor);
  return object;
}
