/* Reads a torch tensor without torch's __dlpack__, which takes microseconds.
 *
 * This can only say that a tensor is plain. _frameworks/torch.py judges all others. A tested
 * release is asked through libtorch, and any other through public attributes and its exchange
 * table. */
#include "exchange/exchange.h"
#include "exchange/torch_private.h"

/* torch's stable C functions. They return 0, or catch the exception with which a tensor says that
 * it has no such thing. */
// clang-format off
#define STABLE_FUNCTIONS(X) \
  X(device_type, int32_t *) X(dtype, int32_t *) X(dim, int64_t *) X(sizes, int64_t **) \
  X(strides, int64_t **) X(data_ptr, void **)
// clang-format on

enum { TORCH_CPU = 0, MAX_SCALAR_TYPES = 128 };

static struct {
  PyTypeObject *tensor_type, *parameter_type; /* Set once all the rest is. */
  const exchange_table *table;                /* NULL before torch 2.10. */
  bool is_private;                            /* Whether libtorch may be asked. */
  ndb_dtype dtypes[MAX_SCALAR_TYPES]; /* By torch's number. Those not met yet have no lanes. */
#define X(name, Result) int32_t (*name)(torch_tensor, Result);
  STABLE_FUNCTIONS(X)
#undef X
} torch;

/* ---- Finding torch ---- */

static bool find_functions(void) {
#define X(name, Result) \
  if (!(*(void **)&torch.name = torch_symbol("aoti_torch_get_" #name))) return false;
  STABLE_FUNCTIONS(X)
#undef X
  return true;
}

bool find_torch(void) {
  if (torch.tensor_type) return true;
  PyObject *module = peek_module(names.torch), *type = peek_attribute(module, names.Tensor);
  PyObject *parameter = peek_attribute(peek_attribute(module, names.nn), names.Parameter);
  if (!type || !parameter || !PyType_Check(type)) return false;
  torch.is_private = find_torch_private() && find_functions();
  torch.table = exchange_table_of(type);
  torch.parameter_type = (PyTypeObject *)Py_NewRef(parameter);
  torch.tensor_type = (PyTypeObject *)Py_NewRef(type);
  return true;
}

bool is_torch_type(PyTypeObject *type) {
  return derives_from(type, peek_module(names.torch), names.Tensor) && find_torch();
}

static inline bool has_plain_type(PyObject *object) {
  return Py_TYPE(object) == torch.tensor_type || Py_TYPE(object) == torch.parameter_type;
}

bool is_torch_tensor(PyObject *object) {
  if (Py_TYPE(object) == numpy_type || Py_TYPE(object) == array_type) return false;
  return has_plain_type(object) ||
         (find_torch() && PyType_IsSubtype(Py_TYPE(object), torch.tensor_type));
}

const exchange_table *torch_table_for(PyTypeObject *type) {
  return !type || type == torch.parameter_type ? torch.table : NULL;
}

/* ---- What a tensor means beyond its bytes ---- */

typedef enum state { PLAIN, REQUIRES_GRAD, UNUSUAL } state;

static inline state private_state(torch_tensor tensor, bool may_be_complex) {
  if (torch_private.is_neg(tensor) || (may_be_complex && torch_private.is_conj(tensor)))
    return UNUSUAL;
  if (!torch_private.autograd_meta(*tensor)) return PLAIN; /* It has no gradient and no tangent. */
  if (torch_is_in_dual_level()) return UNUSUAL;
  return torch_private.requires_grad(*tensor) ? REQUIRES_GRAD : PLAIN;
}

/* Takes the result of a call. A failure counts as true, and the general import meets it again. */
static bool is_true(PyObject *answer) {
  if (!answer) clear_error();
  Py_XDECREF(answer);
  return answer != Py_False;
}

static bool has_tangent(PyObject *object) {
  PyObject *pair = CALL_PYTHON("torch.autograd.forward_ad", "unpack_dual", object);
  bool is_single = pair && PyTuple_GetItem(pair, 1) == Py_None;
  Py_XDECREF(pair);
  if (!is_single) clear_error();
  return !is_single;
}

static state public_state(PyObject *object) {
  if (is_true(PyObject_CallMethodObjArgs(object, names.is_neg, NULL)) ||
      is_true(PyObject_CallMethodObjArgs(object, names.is_conj, NULL)) || has_tangent(object))
    return UNUSUAL;
  return is_true(PyObject_GetAttr(object, names.requires_grad)) ? REQUIRES_GRAD : PLAIN;
}

bool is_plain_torch_tensor(PyObject *object) {
  return has_plain_type(object) && (torch.is_private ? private_state(unwrap_torch(object), true)
                                                     : public_state(object)) == PLAIN;
}

/* ---- Tensors without memory ---- */

/* torch adds a view's offset to its storage's address even if that is NULL, as in fake and zero
 * tensors and after a resize to 0. No offset is this large. */
static inline bool may_be_an_offset(const ndb_tensor *described) {
  return (uintptr_t)described->data + described->byte_offset < (uintptr_t)1 << 40;
}

int check_has_storage(PyObject *tensor, const ndb_tensor *described) {
  if (!may_be_an_offset(described) || ndb_num_elements(described) == 0) return 0;
  uint64_t address = (uintptr_t)described->data + described->byte_offset;
  PyObject *offset = has_plain_type(tensor)
                         ? PyObject_CallMethodObjArgs(tensor, names.storage_offset, NULL)
                         : CALL_PYTHON("ndbridge._frameworks.torch", "storage_offset", tensor);
  uint64_t elements = offset ? PyLong_AsLongLong(offset) : -1;
  Py_XDECREF(offset);
  if (PyErr_Occurred()) return -1;
  if (address != elements * ndb_element_bits(described->dtype, 0) / 8) return 0;
  PyErr_SetString(PyExc_BufferError, "malformed tensor: data is NULL in the tensor's storage");
  return -1;
}

/* ---- Describing a tensor ---- */

/* torch says what each of its dtypes is in DLPack, the first time that it is met. */
__attribute__((noinline)) static bool learn_dtype(PyObject *object, ndb_dtype *out) {
  PyObject *twin = PyObject_CallMethodObjArgs(object, names.detach, NULL);
  PyObject *capsule = twin ? PyObject_CallMethodObjArgs(twin, names.__dlpack__, NULL) : NULL;
  ndb_legacy *managed = capsule ? PyCapsule_GetPointer(capsule, legacy_capsule_name) : NULL;
  if (managed) *out = managed->tensor.dtype;
  clear_error();
  Py_XDECREF(capsule);
  Py_XDECREF(twin);
  return managed != NULL;
}

/* What the table gives for a CPU tensor, in a third of the time. */
static inline state describe_privately(PyObject *object, ndb_tensor *out) {
  torch_tensor tensor = unwrap_torch(object);
  int32_t device, type;
  int64_t ndim;
  if (!torch_has_data(tensor) || torch.device_type(tensor, &device) || device != TORCH_CPU ||
      torch.dtype(tensor, &type) || (uint32_t)type >= MAX_SCALAR_TYPES)
    return UNUSUAL;
  if (!torch.dtypes[type].lanes && !learn_dtype(object, &torch.dtypes[type])) return UNUSUAL;
  if (torch.dim(tensor, &ndim) || ndim > QUICK_DIMS) return UNUSUAL;
  *out = (ndb_tensor){.device = {NDB_CPU, 0}, .ndim = (int32_t)ndim, .dtype = torch.dtypes[type]};
  if (torch.sizes(tensor, &out->shape) || torch.strides(tensor, &out->strides) ||
      torch.data_ptr(tensor, &out->data))
    return UNUSUAL;
  state state =
      private_state(tensor, out->dtype.code == NDB_COMPLEX || out->dtype.code == NDB_BCOMPLEX);
  return state == REQUIRES_GRAD && torch_private.is_grad_enabled() ? UNUSUAL : state;
}

__attribute__((noinline)) static state describe_publicly(PyObject *object, ndb_tensor *out) {
  if (!torch.table || !torch.table->tensor_from_object) return UNUSUAL;
  state state = public_state(object);
  if (state == UNUSUAL ||
      (state == REQUIRES_GRAD && is_true(CALL_PYTHON("torch", "is_grad_enabled", NULL))))
    return UNUSUAL;
  if (torch.table->tensor_from_object(object, out) < 0 || check_has_storage(object, out) < 0) {
    clear_error();
    return UNUSUAL;
  }
  return out->device.type == NDB_CPU && out->ndim <= QUICK_DIMS && out->strides ? state : UNUSUAL;
}

bool describe_torch(PyObject *object, bool is_input, description *out) {
  if (!has_plain_type(object)) return false;
  state state = torch.is_private ? describe_privately(object, &out->tensor)
                                 : describe_publicly(object, &out->tensor);
  if (state == UNUSUAL || (state == REQUIRES_GRAD && !is_input)) return false;
  out->flags = state == REQUIRES_GRAD ? NDB_FLAG_READ_ONLY : 0;
  return true;
}

PyObject *detach_if_same(PyObject *object, const ndb_array *block) {
  description described;
  if (!torch.is_private || block->flags || !describe_torch(object, false, &described) ||
      !torch_counter_of(object)) /* An inference tensor cannot be written outside its mode. */
    return NULL;
  const ndb_tensor *a = &described.tensor, *b = &block->tensor;
  size_t size = a->ndim * sizeof *a->shape;
  if (memcmp(a, b, offsetof(ndb_tensor, shape)) || memcmp(a->shape, b->shape, size) ||
      memcmp(a->strides, b->strides, size))
    return NULL;
  PyObject *twin = PyObject_CallMethodObjArgs(object, names.detach, NULL);
  if (!twin) clear_error();
  return twin;
}
