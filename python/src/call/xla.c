/* The handler through which JAX's compiled programs call Go.
 *
 * A call has four attributes: "arguments" and "gaps", from packed.c; "flags", those of its
 * ndb_operation; and "function", the name of a target. Under vmap every buffer has the leading
 * axes of a batch. */
#include "call/call.h"

/* Python.h comes first. */
#include "call/xla.h"

enum { ARGUMENTS, FLAGS, FUNCTION, GAPS, ATTRIBUTE_COUNT };

/* A Go function that some program calls. It lasts for good, as that program may. */
typedef struct target {
  struct target *next;
  linkage link;
  uintptr_t id;
  char *key, *title;
  bool borrows;
  size_t name_length;
  char name[];
} target;

static target *targets; /* Atomic. Only Python's threads add to it, with the GIL. */

static target *find_target(const char *name, size_t length) {
  target *t = __atomic_load_n(&targets, __ATOMIC_ACQUIRE);
  while (t && (t->name_length != length || memcmp(t->name, name, length) != 0)) t = t->next;
  return t;
}

/* ---- On XLA's threads, without the GIL ---- */

static xla_error *fail(const xla_frame *frame, int code, const char *message) {
  xla_error_description error = {sizeof error, NULL, message, code};
  return frame->api->XLA_FFI_Error_Create(&error);
}

static xla_error *fail_in(const xla_frame *frame, const target *t, int code, const char *reason) {
  char message[512];
  snprintf(message, sizeof message, "%s: %s", t->title, reason);
  return fail(frame, code, message);
}

static int error_code(ndb_status status) {
  if (status == NDB_ERR_OUT_OF_MEMORY) return XLA_RESOURCE_EXHAUSTED;
  bool is_argument = status == NDB_ERR_ARGUMENT || status == NDB_ERR_SHAPE ||
                     status == NDB_ERR_DTYPE || (int)status == NDB_CALL_OVERFLOW;
  return is_argument ? XLA_INVALID_ARGUMENT : XLA_UNKNOWN;
}

typedef struct lent_call {
  ndb_operation operation;
  char *arguments;
  ndb_array **blocks; /* Over XLA's buffers. */
  size_t count;
  const ndb_gpu *gpu; /* NULL on the CPU. */
} lent_call;

static ndb_status lend_buffer(const xla_frame *frame, const packed_gap *gap, lent_call *call) {
  int64_t result = gap->tensor - frame->args.size;
  const xla_buffer *buffer = result < 0 ? frame->args.args[gap->tensor] : frame->rets.args[result];
  if (result >= 0) {
    call->operation.batch_rank = (int32_t)buffer->rank - gap->ndim;
    call->operation.batch_shape = buffer->dims;
  }
  ndb_tensor tensor = {
      .data = buffer->data,
      .device = {call->gpu ? NDB_CUDA : NDB_CPU, call->gpu ? call->gpu->device : 0},
      .ndim = (int32_t)buffer->rank,
      .dtype = gap->dtype,
      .shape = buffer->dims};
  uint64_t flags = NDB_FLAG_TRANSIENT | (result < 0 ? NDB_FLAG_READ_ONLY : 0);
  ndb_array *block;
  ndb_status status = ndb_block_describe(&tensor, flags, &block);
  if (status) return status;
  block->release = ndb_free_bare_block;
  call->blocks[call->count++] = block;
  if (gap->is_returned)
    call->operation.results[gap->offset].into = block;
  else
    *(ndb_array **)(call->arguments + gap->offset) = block;
  return NDB_OK;
}

static ndb_status fill_gaps(const xla_frame *frame, const xla_bytes *gaps, lent_call *call) {
  ndb_status status = NDB_OK;
  for (size_t at = 0; !status && at < gaps->len; at += sizeof(packed_gap)) {
    packed_gap gap;
    memcpy(&gap, gaps->ptr + at, sizeof gap);
    if (gap.tensor >= 0)
      status = lend_buffer(frame, &gap, call);
    else
      *(uintptr_t *)(call->arguments + gap.offset) += (uintptr_t)call->arguments;
  }
  return status;
}

static xla_error *fail_on_gpu(const xla_frame *frame, const target *t, ndb_cuda_result result) {
  char reason[400];
  return fail_in(frame, t, error_code(ndb_cuda_explain(result, reason, sizeof reason)), reason);
}

/* For a function that may work on other streams, each buffer gets a fence that follows XLA's. */
static ndb_cuda_result order_before(const lent_call *call) {
  ndb_cuda_fence *fence;
  for (size_t i = 0; i < call->count; i++) {
    NDB_CUDA_TRY(ndb_fence_of(call->blocks[i], &fence));
    if (fence) NDB_CUDA_TRY(ndb_fence_record(fence, call->gpu->device, call->gpu->stream));
  }
  return NDB_CUDA_OK;
}

static ndb_cuda_result order_after(const lent_call *call) {
  for (size_t i = 0; i < call->count; i++) {
    ndb_cuda_fence *fence = ndb_block_fence(call->blocks[i]);
    if (fence) NDB_CUDA_TRY(ndb_fence_wait(fence, call->gpu->device, call->gpu->stream));
  }
  return NDB_CUDA_OK;
}

/* Go also holds a block until its work on it has ended, so one with a record of Go's says nothing.
 */
static bool is_kept(const ndb_array *block) {
  ndb_cuda_fence *fence = ndb_block_fence(block);
  return __atomic_load_n(&block->refs, __ATOMIC_ACQUIRE) > 1 && !(fence && fence->serial > 1);
}

static xla_error *run(const xla_frame *frame, const target *t, const lent_call *call) {
  ndb_array *returned[frame->rets.size]; /* Each is copied to its buffer, and comes back NULL. */
  ndb_call request = {.function = t->id,
                      .arguments = call->arguments,
                      .results = returned,
                      .operation = &call->operation,
                      .gpu = call->gpu};
  ndb_cuda_result order = call->gpu && !t->borrows ? order_before(call) : NDB_CUDA_OK;
  if (order.code) return fail_on_gpu(frame, t, order);
  begin_go();
  ndb_status status = t->link.run(&request);
  end_go_anywhere();
  if (call->gpu) order = order_after(call);
  if (status) {
    xla_error *error =
        fail(frame, error_code(status), request.message ? request.message : "out of memory");
    free(request.message);
    free(request.path);
    return error;
  }
  if (order.code) return fail_on_gpu(frame, t, order);
  for (size_t i = 0; i < call->count; i++)
    if (is_kept(call->blocks[i]))
      return fail_in(frame, t, XLA_UNKNOWN,
                     "Go kept a tensor whose memory JAX takes back after the call: close each "
                     "view of it before returning, and keep a Clone");
  return NULL;
}

/* In a forked child. */
static void link_again(void *data) {
  TAKE_TURN();
  target *t = data;
  if (!is_linked(&t->link) && link_function(&t->link, t->key, &t->id) < 0)
    PyErr_WriteUnraisable(NULL);
}

static xla_error *execute(const xla_frame *frame, const ndb_gpu *gpu) {
  const xla_bytes *const *attributes = (const xla_bytes *const *)frame->attrs.attrs;
  target *t = find_target(attributes[FUNCTION]->ptr, attributes[FUNCTION]->len);
  if (!t) return fail(frame, XLA_UNKNOWN, "ndbridge: this process has not traced that Go function");
  if (!is_linked(&t->link) && !(run_in_python(link_again, t, false) && is_linked(&t->link)))
    return fail_in(frame, t, XLA_UNKNOWN, "cannot load its Go library in this process");

  size_t block_bytes = (frame->args.size + frame->rets.size) * sizeof(ndb_array *);
  ndb_result results[frame->rets.size];
  lent_call call = {.operation = {.flags = (uint8_t)*attributes[FLAGS]->ptr, .results = results},
                    .blocks = malloc(block_bytes + attributes[ARGUMENTS]->len),
                    .gpu = gpu};
  if (!call.blocks) return fail_in(frame, t, XLA_RESOURCE_EXHAUSTED, "out of memory");
  call.arguments = memcpy((char *)call.blocks + block_bytes, attributes[ARGUMENTS]->ptr,
                          attributes[ARGUMENTS]->len);
  ndb_status status = fill_gaps(frame, attributes[GAPS], &call);
  xla_error *error =
      status ? fail_in(frame, t, error_code(status), ndb_error_message()) : run(frame, t, &call);
  for (size_t i = 0; i < call.count; i++) ndb_block_release(call.blocks[i]);
  free(call.blocks);
  return error;
}

static bool is_our_call(const xla_frame *frame) {
  if (frame->stage != XLA_STAGE_EXECUTE || frame->attrs.size != ATTRIBUTE_COUNT) return false;
  for (int i = 0; i < ATTRIBUTE_COUNT; i++)
    if (frame->attrs.types[i] != XLA_STRING_ATTRIBUTE) return false;
  return frame->rets.size > 0 && ((const xla_bytes *)frame->attrs.attrs[FLAGS])->len == 1;
}

static int claimed_minor = XLA_MINOR; /* An older XLA refuses a handler that is newer. */

static xla_error *execute_on_gpu(const xla_frame *frame) {
  xla_stream_query stream = {sizeof stream, NULL, frame->ctx, NULL};
  xla_device_query device = {sizeof device, NULL, frame->ctx, 0};
  xla_error *error = frame->api->XLA_FFI_Stream_Get(&stream);
  if (error || (error = frame->api->XLA_FFI_DeviceOrdinal_Get(&device))) return error;
  return execute(frame, &(ndb_gpu){device.device_ordinal, (uintptr_t)stream.stream});
}

static xla_error *handle(xla_frame *frame, bool on_gpu) {
  if (frame->extension_start && frame->extension_start->type == XLA_METADATA_EXTENSION) {
    xla_metadata *metadata = ((xla_metadata_extension *)frame->extension_start)->metadata;
    metadata->api_version = (xla_version){sizeof(xla_version), NULL, XLA_MAJOR, claimed_minor};
    metadata->traits = 0;
    return NULL;
  }
  if (frame->api->api_version.major_version != XLA_MAJOR || frame->struct_size < sizeof *frame)
    return fail(frame, XLA_UNKNOWN, "this JAX calls Go in a newer way: upgrade ndbridge");
  if (!is_our_call(frame))
    return fail(frame, XLA_INVALID_ARGUMENT, "ndbridge did not compile this call");
  return on_gpu ? execute_on_gpu(frame) : execute(frame, NULL);
}

static xla_error *handle_on_cpu(xla_frame *frame) { return handle(frame, false); }
static xla_error *handle_on_gpu(xla_frame *frame) { return handle(frame, true); }

/* ---- While JAX traces ---- */

/* Two libraries may have the same key, so a name also has the path. */
static target *target_for(const function *f, const instance *chosen) {
  char *name;
  if (asprintf(&name, "%s in %s", chosen->key, chosen->link.library->path) < 0)
    return (void *)PyErr_NoMemory();
  size_t length = strlen(name);
  target *t = find_target(name, length);
  if (!t && (t = calloc(1, sizeof *t + length + strlen(chosen->key) + strlen(f->title) + 3))) {
    t->key = stpcpy(t->name, name) + 1;
    t->title = stpcpy(t->key, chosen->key) + 1;
    strcpy(t->title, f->title);
    t->name_length = length;
    t->borrows = f->gpu_use & GPU_BORROWS;
    t->link.library = chosen->link.library;
    t->next = targets;
    __atomic_store_n(&targets, t, __ATOMIC_RELEASE);
  }
  free(name);
  return t ? t : (void *)PyErr_NoMemory();
}

static PyObject *xla_attributes_of(PyObject *core, PyObject *args) {
  TAKE_TURN();
  (void)core;
  PyObject *built_in, *values, *returned;
  int index, only_32_bits;
  if (!PyArg_ParseTuple(args, "OiO!O!p", &built_in, &index, &PyList_Type, &values, &PyList_Type,
                        &returned, &only_32_bits))
    return NULL;
  PyObject *self = PyCFunction_GetSelf(built_in);
  if (!self) return NULL;
  const function *f = PyModule_GetState(self);
  instance *chosen = &f->instances[index];
  if (!chosen->arguments && read_types(f, chosen) < 0) return NULL;
  PyObject *packed = pack_arguments(f->title, chosen->arguments, values, returned),
           *attributes = NULL;
  target *t = packed ? target_for(f, chosen) : NULL;
  if (t && (is_linked(&t->link) || link_function(&t->link, t->key, &t->id) == 0)) {
    signals_check(); /* The handler cannot. */
    attributes =
        Py_BuildValue("{sNscsysN}", "arguments", PyObject_Bytes(PyTuple_GetItem(packed, 0)),
                      "flags", only_32_bits ? NDB_ONLY_32_BITS : 0, "function", t->name, "gaps",
                      PyObject_Bytes(PyTuple_GetItem(packed, 1)));
  }
  Py_XDECREF(packed);
  return attributes;
}

static PyObject *xla_handler(PyObject *core, PyObject *args) {
  TAKE_TURN();
  (void)core;
  int on_gpu;
  if (!PyArg_ParseTuple(args, "ip", &claimed_minor, &on_gpu)) return NULL;
  return PyCapsule_New((void *)(on_gpu ? handle_on_gpu : handle_on_cpu), NULL, NULL);
}

PyMethodDef xla_functions[] = {
    {"_xla_attributes", xla_attributes_of, METH_VARARGS,
     "_xla_attributes(function, instance, values, returned, only_32_bits, /)\n--\n\n"
     "Return the attributes of a call to the handler. See pack_arguments in call.h."},
    {"_xla_handler", xla_handler, METH_VARARGS,
     "_xla_handler(minor, on_gpu, /)\n--\n\nReturn the handler for that version of the interface, "
     "in a "
     "capsule."},
    {0},
};
