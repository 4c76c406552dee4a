/* What the extension knows of torch. The rest is in _frameworks/torch.py.
 *
 * Asking a tensor through Python whether it can be shared takes a microsecond, so we first ask
 * libtorch itself. That can only say that a tensor is plain: Python judges all others.
 *
 * A symbol's name gives its signature, and the places of pointers are found by search. If any
 * is missing, no tensor is called plain. */
#include "exchange/exchange.h"

#include "exchange/torch_private.h"

// clang-format off
#define TORCH_FUNCTIONS(X) \
  X(int32_t, storage_offset, (torch_tensor, int64_t *), "aoti_torch_get_storage_offset") \
  X(int32_t, device_type, (torch_tensor, int32_t *), "aoti_torch_get_device_type") \
  X(int32_t, layout, (torch_tensor, int32_t *), "aoti_torch_get_layout") \
  X(int32_t, scalar_type, (torch_tensor, int32_t *), "aoti_torch_get_dtype") \
  X(int32_t, dim, (torch_tensor, int64_t *), "aoti_torch_get_dim") \
  X(int32_t, sizes, (torch_tensor, int64_t **), "aoti_torch_get_sizes") \
  X(int32_t, strides, (torch_tensor, int64_t **), "aoti_torch_get_strides") \
  X(int32_t, data, (torch_tensor, void **), "aoti_torch_get_data_ptr")
// clang-format on

enum { TORCH_CPU = 0, TORCH_STRIDED = 0, MAX_SCALAR_TYPES = 128 };

static struct {
  int attempts; /* To find the rest. One may fail merely for lack of memory. */
  PyTypeObject *tensor_type, *parameter_type; /* Set once all the rest is. */
  const exchange_table *table;
  void (*deleter)(ndb_versioned *);   /* Of the exports whose context starts with an at::Tensor. */
  ndb_dtype dtypes[MAX_SCALAR_TYPES]; /* By torch's number. Those not met yet have no lanes. */
#define X(result, name, parameters, symbol) result(*name) parameters;
  TORCH_FUNCTIONS(X)
#undef X
} torch;

/* ---- Finding all that ---- */

static bool find_functions(void) {
#define X(result, name, parameters, symbol) \
  if (!(*(void **)&torch.name = torch_symbol(symbol))) return false;
  TORCH_FUNCTIONS(X)
#undef X
  return true;
}

/* frombuffer bypasses the dispatcher, so it gives a plain tensor under any mode or transform. */
static PyObject *new_sample(PyObject *module) {
  PyObject *make = peek_attribute(module, names.frombuffer),
           *dtype = peek_attribute(module, names.uint8);
  /* In two steps, since Python 3.11 misreports a new bytearray that it cannot fill. */
  PyObject *bytes = make && dtype ? PyByteArray_FromStringAndSize(NULL, 0) : NULL;
  PyObject *args = bytes && PyByteArray_Resize(bytes, 1) == 0 ? PyTuple_Pack(1, bytes) : NULL;
  Py_XDECREF(bytes);
  PyObject *keywords = args ? Py_BuildValue("{OO}", names.dtype, dtype) : NULL;
  PyObject *sample = keywords ? PyObject_Call(make, args, keywords) : NULL;
  Py_XDECREF(keywords);
  Py_XDECREF(args);
  return sample;
}

static void find_deleter(PyObject *sample) {
  ndb_versioned *managed = NULL;
  if (!torch.table || torch.table->managed_from_object(sample, &managed) < 0 || !managed) return;
  if (managed->manager_ctx && *(torch_tensor)managed->manager_ctx == *unwrap_torch(sample))
    torch.deleter = managed->deleter;
  ndb_managed_delete((ndb_managed){managed, true});
}

static void find_torch(void) {
  enum { MAX_ATTEMPTS = 4 };
  if (torch.deleter || torch.attempts == MAX_ATTEMPTS) return;
  PyObject *module = peek_module(names.torch), *type = peek_attribute(module, names.Tensor);
  PyObject *parameter = peek_attribute(peek_attribute(module, names.nn), names.Parameter);
  if (!type || !parameter) return;
  torch.attempts++;
  PyObject *sample = find_torch_private() && find_functions() ? new_sample(module) : NULL;
  if (sample && (PyObject *)Py_TYPE(sample) == type) {
    torch.table = exchange_table_of(type);
    find_deleter(sample);
    torch.parameter_type = (PyTypeObject *)Py_NewRef(parameter);
    torch.tensor_type = (PyTypeObject *)Py_NewRef(type);
  }
  clear_error();
  Py_XDECREF(sample);
}

bool is_torch_type(PyTypeObject *type) {
  if (!derives_from(type, peek_module(names.torch), names.Tensor)) return false;
  find_torch();
  return true;
}

const exchange_table *torch_table_for(PyTypeObject *type) {
  return type == torch.parameter_type ? torch.table : NULL;
}

/* ---- Reading a tensor ---- */

static inline bool has_plain_type(PyObject *object) {
  return Py_TYPE(object) == torch.tensor_type || Py_TYPE(object) == torch.parameter_type;
}

/* Whether it is a tensor of any class, which can be unwrapped. */
static inline bool is_known(PyObject *object) {
  return torch.tensor_type && PyObject_TypeCheck(object, torch.tensor_type);
}

typedef enum state { PLAIN, REQUIRES_GRAD, UNUSUAL } state;

static inline state state_of(torch_tensor tensor, bool may_be_complex) {
  if (torch_private.is_neg(tensor) || (may_be_complex && torch_private.is_conj(tensor)))
    return UNUSUAL;
  if (!torch_private.autograd_meta(*tensor)) return PLAIN; /* It has no gradient and no tangent. */
  if (torch_is_in_dual_level()) return UNUSUAL;
  return torch_private.requires_grad(*tensor) ? REQUIRES_GRAD : PLAIN;
}

bool is_plain_torch_tensor(PyObject *object) {
  if (!torch.deleter) find_torch();
  return has_plain_type(object) && state_of(unwrap_torch(object), true) == PLAIN;
}

/* torch 2.16 adds a view's offset to its storage's address even if that is NULL, as in fake and
 * zero tensors and after a resize to 0. No offset is this large. */
static inline bool may_be_an_offset(const ndb_tensor *described) {
  return (uintptr_t)described->data + described->byte_offset < (uintptr_t)1 << 40;
}

static bool is_only_offset(const ndb_tensor *described, uint64_t elements) {
  return (uintptr_t)described->data + described->byte_offset ==
         elements * ndb_element_bits(described->dtype, 0) / 8;
}

int check_has_storage(PyObject *tensor, const ndb_tensor *described) {
  if (!may_be_an_offset(described) || ndb_num_elements(described) == 0) return 0;
  int64_t elements;
  if (!has_plain_type(tensor) || torch.storage_offset(unwrap_torch(tensor), &elements) != 0) {
    PyObject *offset = CALL_PYTHON("ndbridge._frameworks.torch", "storage_offset", tensor);
    elements = offset ? PyLong_AsLongLong(offset) : -1;
    Py_XDECREF(offset);
    if (PyErr_Occurred()) return -1;
  }
  if (!is_only_offset(described, elements)) return 0;
  PyErr_SetString(PyExc_BufferError, "malformed tensor: data is NULL in the tensor's storage");
  return -1;
}

/* The table says what each of torch's dtypes is in DLPack, the first time that it is met. */
__attribute__((noinline)) static bool learn_dtype(PyObject *object, ndb_dtype *out) {
  ndb_tensor tensor;
  if (!torch.table || !torch.table->tensor_from_object) return false;
  if (torch.table->tensor_from_object(object, &tensor) < 0) {
    PyErr_Clear();
    return false;
  }
  *out = tensor.dtype;
  return true;
}

/* What the table gives for a CPU tensor, in a third of the time. torch's stable C functions
 * return 0, or catch the exception with which a tensor says that it has no such thing. */
static inline bool read_cpu_tensor(PyObject *object, ndb_tensor *out) {
  torch_tensor tensor = unwrap_torch(object);
  int32_t device, layout, type;
  int64_t ndim;
  if (torch.device_type(tensor, &device) || device != TORCH_CPU || torch.layout(tensor, &layout) ||
      layout != TORCH_STRIDED || torch.dim(tensor, &ndim) || ndim > QUICK_DIMS ||
      torch.scalar_type(tensor, &type) || (uint32_t)type >= MAX_SCALAR_TYPES ||
      (!torch.dtypes[type].lanes && !learn_dtype(object, &torch.dtypes[type])))
    return false;
  *out = (ndb_tensor){.device = {NDB_CPU, 0}, .ndim = (int32_t)ndim, .dtype = torch.dtypes[type]};
  return !torch.data(tensor, &out->data) && !torch.sizes(tensor, &out->shape) &&
         !torch.strides(tensor, &out->strides);
}

bool describe_torch(PyObject *object, bool is_input, description *out) {
  if (!has_plain_type(object) || !read_cpu_tensor(object, &out->tensor)) return false;
  const ndb_tensor *tensor = &out->tensor;
  bool is_complex = tensor->dtype.code == NDB_COMPLEX || tensor->dtype.code == NDB_BCOMPLEX;
  state state = state_of(unwrap_torch(object), is_complex);
  if (state == UNUSUAL ||
      (state == REQUIRES_GRAD && (!is_input || torch_private.is_grad_enabled())))
    return false;
  out->flags = state == REQUIRES_GRAD ? NDB_FLAG_READ_ONLY : 0;
  int64_t elements;
  return !may_be_an_offset(tensor) || (torch.storage_offset(unwrap_torch(object), &elements) == 0 &&
                                       !is_only_offset(tensor, elements));
}

/* ---- Telling autograd of a write ---- */

/* An inference tensor has no counter, and bump_version would throw. */
static inline void bump_version(torch_tensor tensor) {
  if (*torch_private.version_counter(tensor)) torch_private.bump_version(tensor);
}

int note_torch_write(PyObject *object) {
  if (is_known(object))
    bump_version(unwrap_torch(object));
  else if (!torch.tensor_type && producer_of(object).kind == PRODUCER_TORCH)
    return discard_result(CALL_PYTHON("ndbridge._frameworks.torch", "note_write", object));
  return 0;
}

void note_torch_export_write(const ndb_versioned *managed) {
  if (torch.deleter && managed->deleter == torch.deleter) bump_version(managed->manager_ctx);
}

/* ---- Array.torch ---- */

static PyObject *through_torch_table(ndb_array *block, const exchange_table *table) {
  export_request request = {.versioned = true,
                            .ignores_read_only = true,
                            .unordered = true,
                            .device = block->tensor.device};
  ndb_versioned *managed = export_block(block, &request);
  if (!managed) return NULL;
  if (request.device.type != NDB_CPU && order_for_table(managed->manager_ctx, table) < 0) {
    discard_export((ndb_managed){managed, true});
    return NULL;
  }
  return hand_to_table(managed, table);
}

/* A torch tensor over a borrowed block, or over a copy where torch cannot share it safely. */
static PyObject *block_to_torch(ndb_array *block) {
  static const exchange_table *table;
  static bool looked;
  static bool
      cuda_started; /* torch.from_dlpack starts torch's CUDA side, and the table does not. */
  if (!looked) {
    PyObject *torch = PyImport_ImportModule("torch");
    PyObject *type = torch ? PyObject_GetAttrString(torch, "Tensor") : NULL;
    Py_XDECREF(torch);
    if (!type) return NULL;
    table = exchange_table_of(type);
    looked = true;
    Py_DECREF(type);
  }
  int32_t device = block->tensor.device.type;
  if (table && (device == NDB_CPU || (device == NDB_CUDA && cuda_started))) {
    PyObject *tensor = through_torch_table(block, table);
    if (tensor) return tensor;
    /* On a GPU, a BufferError may be the driver's. */
    bool refused = PyErr_ExceptionMatches(PyExc_RuntimeError) ||
                   (device == NDB_CPU && PyErr_ExceptionMatches(PyExc_BufferError));
    if (!refused) return NULL;
    PyErr_Clear(); /* The slow path words the refusal. */
  }
  ndb_block_retain(block);
  PyObject *array = wrap_block(block);
  PyObject *tensor = array ? CALL_PYTHON("ndbridge._frameworks.torch", "from_array", array) : NULL;
  Py_XDECREF(array);
  if (tensor && device == NDB_CUDA) cuda_started = true;
  return tensor;
}

PyObject *array_torch(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  ndb_array *block = hold_block(self);
  PyObject *tensor = block ? block_to_torch(block) : NULL;
  release_block(block);
  return tensor;
}
