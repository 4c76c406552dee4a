/* The producer's side of DLPack. */
#include "exchange/exchange.h"

const char legacy_capsule_name[] = "dltensor", versioned_capsule_name[] = "dltensor_versioned";

/* Why sharing the block would crash or mislead a consumer; NULL if it is safe. The two crashes
 * are those of torch 2.16. */
static const char *sharing_hazard(const ndb_array *block, const export_request *request) {
  const ndb_tensor *tensor = &block->tensor;
  if (block->flags & NDB_FLAG_READ_ONLY) {
    if (request->ignores_read_only) return "the consumer would ignore that it is read-only";
    if (!request->versioned && !(block->flags & NDB_FLAG_FROM_LEGACY))
      return "a legacy capsule cannot say that it is read-only";
  }
  if (block->flags & NDB_FLAG_SUB_BYTE_PADDED && !request->versioned)
    return "a legacy capsule cannot say that its elements are padded";
  /* Memory that we cannot copy leaves as it came. */
  if (!ndb_device_is_host(tensor->device) && tensor->device.type != NDB_CUDA) return NULL;
  for (int axis = 0; axis < tensor->ndim; axis++)
    if (tensor->strides[axis] < 0 && tensor->shape[axis] > 1 && ndb_num_elements(tensor) > 0)
      return "a negative stride aborts torch";
  if (tensor->dtype.code == NDB_COMPLEX && tensor->dtype.bits == 128 &&
      (uintptr_t)tensor->data % 16 != 0 && ndb_num_elements(tensor) > 0)
    return "complex128 that is not aligned to 16 bytes crashes torch";
  if (request->needs_alignment && (uintptr_t)tensor->data % 64 != 0)
    return "memory that is not aligned to 64 bytes aborts TensorFlow";
  return NULL;
}

static int order(ndb_array *block, const export_request *request) {
  if (block->tensor.device.type != NDB_CPU)
    return request->unordered ? 0 : order_export(block, request->stream);
  if (!request->stream) return 0;
  return refuse_stream("None on the cpu", request->stream);
}

static void *export_as_is(ndb_array *block, const export_request *request) {
  if (order(block, request) < 0) return NULL;
  void *managed = ndb_block_export(block, request->versioned);
  if (!managed) return PyErr_NoMemory();
  ndb_tensor *tensor =
      request->versioned ? &((ndb_versioned *)managed)->tensor : &((ndb_legacy *)managed)->tensor;
  /* A stride that is never taken may as well be one that every consumer accepts. */
  for (int axis = 0; axis < tensor->ndim; axis++)
    if (tensor->strides[axis] < 0 && (tensor->shape[axis] == 1 || ndb_num_elements(tensor) == 0))
      tensor->strides[axis] = -tensor->strides[axis];
  return managed;
}

/* Pinned and managed memory is the CPU's as well, and managed memory any GPU's. */
static bool is_also_on(ndb_device memory, ndb_device device) {
  if (memory.type == NDB_CUDA_MANAGED && device.type == NDB_CUDA) return device.id >= 0;
  return ndb_device_is_host(memory) && same_device(device, (ndb_device){NDB_CPU, 0});
}

static void *export_copy(ndb_array *block, const export_request *request, const char *hazard) {
  if (request->copy == CHOICE_NO)
    return PyErr_Format(PyExc_BufferError, "cannot export this array without a copy: %s", hazard);
  ndb_array *copy = copy_block(block, request->device);
  void *managed = copy ? export_as_is(copy, request) : NULL;
  if (managed && request->versioned) ((ndb_versioned *)managed)->flags |= NDB_FLAG_IS_COPIED;
  release_block(copy);
  return managed;
}

static void *export_relabelled(ndb_array *block, const export_request *request) {
  ndb_array *alias = relabel_device(block, request->device);
  void *managed = alias ? export_as_is(alias, request) : NULL;
  release_block(alias);
  return managed;
}

void *export_block(ndb_array *block, const export_request *request) {
  bool here = same_device(request->device, block->tensor.device);
  const char *hazard = here || is_also_on(block->tensor.device, request->device)
                           ? sharing_hazard(block, request)
                           : "it is on another device";
  bool shares = !hazard && request->copy != CHOICE_YES;
  if (shares && block->tensor.device.type == NDB_CPU) return export_as_is(block, request);
  ndb_block_retain(block); /* From here on the GIL may be released, and the array closed. */
  void *managed = !shares ? export_copy(block, request, hazard)
                  : here  ? export_as_is(block, request)
                          : export_relabelled(block, request);
  release_block(block);
  return managed;
}

static void destroy_capsule(PyObject *capsule) {
  /* A consumer that took the tensor has renamed the capsule to "used_...". */
  const char *name = PyCapsule_GetName(capsule);
  if (!name || name[0] == 'u') return;
  bool versioned = strcmp(name, versioned_capsule_name) == 0;
  if (versioned || strcmp(name, legacy_capsule_name) == 0)
    discard_export((ndb_managed){PyCapsule_GetPointer(capsule, name), versioned});
}

PyObject *export_capsule(ndb_array *block, const export_request *request) {
  void *managed = export_block(block, request);
  if (!managed) return NULL;
  PyObject *capsule = PyCapsule_New(
      managed, request->versioned ? versioned_capsule_name : legacy_capsule_name, destroy_capsule);
  if (!capsule) discard_export((ndb_managed){managed, request->versioned});
  return capsule;
}

/* DLPack does not say who is asking. torch.from_dlpack is written in Python, so its frame does. */
__attribute__((noinline)) static bool is_called_by_torch(void) {
  PyObject *globals = PyEval_GetGlobals();
  PyObject *name = globals ? PyDict_GetItemString(globals, "__name__") : NULL;
  return name && PyUnicode_Check(name) &&
         PyUnicode_CompareWithASCIIString(name, "torch.utils.dlpack") == 0;
}

/* device is NULL for the array's own. */
static inline PyObject *make_capsule(PyObject *self, export_request *request,
                                     const ndb_device *device) {
  ndb_array *block = peek_block(self);
  if (!block) return NULL;
  bool stays = !device || same_device(*device, ndb_exported_device(block->tensor.device));
  request->device = stays ? block->tensor.device : *device;
  /* A consumer may pick its stream by __dlpack_device__ and then ask for the CPU. The host waits.
   */
  if (request->device.type == NDB_CPU && ndb_device_is_cuda(block->tensor.device))
    request->stream = NULL;
  if (block->flags & NDB_FLAG_READ_ONLY) request->ignores_read_only = is_called_by_torch();
  return export_capsule(block, request);
}

/* Reads the first `count` items of a pair of integers. */
static int parse_pair(PyObject *pair, const char *want, int count, long *items) {
  if ((!PyTuple_CheckExact(pair) && !PyTuple_Check(pair)) || Py_SIZE(pair) != 2) {
    raise_wrong_type(want, pair);
    return -1;
  }
  for (int i = 0; i < count; i++)
    if ((items[i] = PyLong_AsLong(PyTuple_GetItem(pair, i))) == -1 && PyErr_Occurred()) return -1;
  return 0;
}

/* A consumer passes the very same objects each time, so the last request that named
 * no stream and no device is remembered by their identity. It holds references. */
static struct {
  PyObject *kwnames, *values[4];
  export_request request;
} last_call;

static inline bool repeats_last_call(PyObject *const *args, PyObject *kwnames) {
  if (!kwnames || kwnames != last_call.kwnames) return false;
  for (Py_ssize_t i = 0; i < Py_SIZE(kwnames); i++)
    if (args[i] != last_call.values[i]) return false;
  return true;
}

static void remember_call(PyObject *const *args, PyObject *kwnames, const export_request *request) {
  for (Py_ssize_t i = 0; i < Py_SIZE(kwnames); i++)
    if (args[i] != Py_None && !PyBool_Check(args[i]) && !PyTuple_CheckExact(args[i])) return;
  __auto_type old = last_call;
  last_call.kwnames = Py_NewRef(kwnames);
  for (int i = 0; i < 4; i++)
    last_call.values[i] = i < Py_SIZE(kwnames) ? Py_NewRef(args[i]) : NULL;
  last_call.request = *request;
  Py_XDECREF(old.kwnames);
  for (int i = 0; i < 4; i++) Py_XDECREF(old.values[i]);
}

PyObject *array_dlpack(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames) {
  TAKE_TURN();
  enum { STREAM, MAX_VERSION, DL_DEVICE, COPY };
  static const signature signature = {
      "__dlpack__", 0, 0, 4, {&names.stream, &names.max_version, &names.dl_device, &names.copy}};
  export_request request = last_call.request;
  if (nargs == 0 && repeats_last_call(args, kwnames)) return make_capsule(self, &request, NULL);
  PyObject *values[4] = {0};
  long major = 0, device[2];
  if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
      parse_choice(values[COPY], "copy", &request.copy) < 0 ||
      (given(values[MAX_VERSION]) &&
       parse_pair(values[MAX_VERSION], "max_version must be a pair of integers", 1, &major) < 0))
    return NULL;
  request.versioned = major >= NDB_DLPACK_MAJOR;
  request.stream = given(values[STREAM]) ? values[STREAM] : NULL;
  if (!given(values[DL_DEVICE])) {
    if (kwnames && !request.stream) remember_call(args, kwnames, &request);
    return make_capsule(self, &request, NULL);
  }
  if (parse_pair(values[DL_DEVICE], "dl_device must be a pair of integers", 2, device) < 0)
    return NULL;
  if (device[0] != (int32_t)device[0] || device[1] != (int32_t)device[1])
    return PyErr_Format(PyExc_BufferError, "there is no device %R", values[DL_DEVICE]);
  return make_capsule(self, &request, &(ndb_device){(int32_t)device[0], (int32_t)device[1]});
}

PyObject *array_to_dlpack(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                          PyObject *kwnames) {
  TAKE_TURN();
  static const signature signature = {"to_dlpack", 0, 1, 1, {&names.versioned}};
  PyObject *value = NULL;
  choice versioned;
  if (parse_arguments(&signature, args, nargs, kwnames, &value) < 0 ||
      parse_choice(value, "versioned", &versioned) < 0)
    return NULL;
  export_request request = {.versioned = versioned == CHOICE_YES};
  /* TensorFlow takes nothing but such a capsule. */
  request.needs_alignment = !request.versioned && peek_module(names.tensorflow);
  return make_capsule(self, &request, NULL);
}

PyObject *array_dlpack_device(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  static PyObject *cpu;
  ndb_array *block = peek_block(self);
  if (!block) return NULL;
  ndb_device device = ndb_exported_device(block->tensor.device);
  if (!same_device(device, (ndb_device){NDB_CPU, 0}))
    return Py_BuildValue("ii", device.type, device.id);
  if (!cpu) cpu = Py_BuildValue("ii", NDB_CPU, 0);
  return Py_XNewRef(cpu);
}
