/* The handler through which JAX's compiled programs call Go.
 *
 * A call has three attributes: "arguments" and "gaps", from packed.c, and "function", the name
 * of a target. Under vmap every buffer has more leading axes than Go wants, each as long as the
 * batch or of length 1, and Go is called once for each example. */
#include "call/call.h"

/* Python.h comes first. */
#include "call/xla.h"

enum { ARGUMENTS, FUNCTION, GAPS, ATTRIBUTE_COUNT };

/* A Go function that some program calls. It lasts for good, as that program may. */
typedef struct target {
  struct target *next;
  linkage link;
  uintptr_t id;
  char *key, *title;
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

/* One of XLA's buffers, and the block through which Go sees one example of it. */
typedef struct lent_buffer {
  const xla_buffer *buffer;
  ndb_array *block;
  int64_t example_bytes;
} lent_buffer;

typedef struct lent_call {
  char *arguments;
  lent_buffer *buffers;
  size_t count;
  /* The axes that vmap added, as a result has them. */
  int64_t batch_rank;
  const int64_t *batch_dims;
} lent_call;

static void free_block(ndb_array *block) { free(block); }

static ndb_status lend_buffer(const xla_frame *frame, const packed_gap *gap, lent_call *call) {
  int64_t result = gap->tensor - frame->args.size;
  const xla_buffer *buffer = result < 0 ? frame->args.args[gap->tensor] : frame->rets.args[result];
  call->batch_rank = buffer->rank - gap->ndim;
  if (result >= 0) call->batch_dims = buffer->dims;
  ndb_tensor tensor = {.data = buffer->data,
                       .device = {NDB_CPU, 0},
                       .ndim = gap->ndim,
                       .dtype = gap->dtype,
                       .shape = buffer->dims + call->batch_rank};
  uint64_t flags = NDB_FLAG_TRANSIENT | (result < 0 ? NDB_FLAG_READ_ONLY : 0);
  ndb_array *block;
  ndb_status status = ndb_block_describe(&tensor, flags, &block);
  if (status) return status;
  block->release = free_block;
  call->buffers[call->count++] = (lent_buffer){buffer, block, ndb_block_num_bytes(block)};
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

static int64_t count_examples(const xla_buffer *result, int64_t batch_rank) {
  int64_t count = 1;
  for (int64_t axis = 0; axis < batch_rank; axis++) count *= result->dims[axis];
  return count;
}

static void point_to_example(const lent_call *call, int64_t example) {
  for (lent_buffer *lent = call->buffers; lent < call->buffers + call->count; lent++) {
    int64_t offset = 0, stride = lent->example_bytes, rest = example;
    for (int64_t axis = call->batch_rank - 1; axis >= 0; axis--) {
      if (lent->buffer->dims[axis] > 1) offset += rest % call->batch_dims[axis] * stride;
      stride *= lent->buffer->dims[axis];
      rest /= call->batch_dims[axis];
    }
    if (lent->example_bytes) lent->block->tensor.data = (char *)lent->buffer->data + offset;
  }
}

static xla_error *run_example(const xla_frame *frame, const target *t, const lent_call *call) {
  /* A declared result starts as zeros, as it does from every other framework. */
  for (lent_buffer *lent = call->buffers; lent < call->buffers + call->count; lent++)
    if (lent->example_bytes && !(lent->block->flags & NDB_FLAG_READ_ONLY))
      memset(lent->block->tensor.data, 0, lent->example_bytes);
  ndb_call request = {.size = sizeof request, .function = t->id, .arguments = call->arguments};
  begin_go();
  ndb_status status = t->link.run(&request);
  end_go_anywhere();
  if (status) {
    xla_error *error =
        fail(frame, error_code(status), request.message ? request.message : "out of memory");
    free(request.message);
    free(request.path);
    return error;
  }
  for (size_t i = 0; i < call->count; i++)
    if (__atomic_load_n(&call->buffers[i].block->refs, __ATOMIC_ACQUIRE) > 1)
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

static xla_error *execute(const xla_frame *frame, const xla_bytes *const *attributes) {
  target *t = find_target(attributes[FUNCTION]->ptr, attributes[FUNCTION]->len);
  if (!t) return fail(frame, XLA_UNKNOWN, "ndbridge: this process has not traced that Go function");
  if (!is_linked(&t->link) && !(run_in_python(link_again, t, false) && is_linked(&t->link)))
    return fail_in(frame, t, XLA_UNKNOWN, "cannot load its Go library in this process");

  size_t buffer_bytes = (frame->args.size + frame->rets.size) * sizeof(lent_buffer);
  lent_call call = {.buffers = malloc(buffer_bytes + attributes[ARGUMENTS]->len)};
  if (!call.buffers) return fail_in(frame, t, XLA_RESOURCE_EXHAUSTED, "out of memory");
  call.arguments = memcpy((char *)call.buffers + buffer_bytes, attributes[ARGUMENTS]->ptr,
                          attributes[ARGUMENTS]->len);
  ndb_status status = fill_gaps(frame, attributes[GAPS], &call);
  xla_error *error = status ? fail_in(frame, t, error_code(status), ndb_error_message()) : NULL;
  int64_t examples = count_examples(frame->rets.args[0], call.batch_rank);
  for (int64_t example = 0; !error && example < examples; example++) {
    if (example > 0) point_to_example(&call, example);
    error = run_example(frame, t, &call);
  }
  for (size_t i = 0; i < call.count; i++) ndb_block_release(call.buffers[i].block);
  free(call.buffers);
  return error;
}

static bool is_our_call(const xla_frame *frame) {
  if (frame->stage != XLA_STAGE_EXECUTE || frame->attrs.size != ATTRIBUTE_COUNT) return false;
  for (int i = 0; i < ATTRIBUTE_COUNT; i++)
    if (frame->attrs.types[i] != XLA_STRING_ATTRIBUTE) return false;
  return frame->rets.size > 0;
}

static xla_error *handle(xla_frame *frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_METADATA_EXTENSION) {
    xla_metadata *metadata = ((xla_metadata_extension *)frame->extension_start)->metadata;
    metadata->api_version = (xla_version){sizeof(xla_version), NULL, XLA_MAJOR, XLA_MINOR};
    metadata->traits = 0;
    return NULL;
  }
  if (frame->api->api_version.major_version != XLA_MAJOR || frame->struct_size < sizeof *frame)
    return fail(frame, XLA_UNKNOWN, "this JAX calls Go in a newer way: upgrade ndbridge");
  if (!is_our_call(frame))
    return fail(frame, XLA_INVALID_ARGUMENT, "ndbridge did not compile this call");
  return execute(frame, (const xla_bytes *const *)frame->attrs.attrs);
}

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
  PyObject *built_in, *values;
  int index;
  if (!PyArg_ParseTuple(args, "OiO!", &built_in, &index, &PyList_Type, &values)) return NULL;
  PyObject *self = PyCFunction_GetSelf(built_in);
  if (!self) return NULL;
  const function *f = PyModule_GetState(self);
  instance *chosen = &f->instances[index];
  if (!chosen->arguments && read_types(f, chosen) < 0) return NULL;
  PyObject *packed = pack_arguments(f->title, chosen->arguments, values), *attributes = NULL;
  target *t = packed ? target_for(f, chosen) : NULL;
  if (t && (is_linked(&t->link) || link_function(&t->link, t->key, &t->id) == 0)) {
    signals_check(); /* The handler cannot. */
    attributes =
        Py_BuildValue("{sNsysN}", "arguments", PyObject_Bytes(PyTuple_GetItem(packed, 0)),
                      "function", t->name, "gaps", PyObject_Bytes(PyTuple_GetItem(packed, 1)));
  }
  Py_XDECREF(packed);
  return attributes;
}

static PyObject *xla_handler(PyObject *core, PyObject *unused) {
  TAKE_TURN();
  (void)core, (void)unused;
  return PyCapsule_New((void *)handle, NULL, NULL);
}

PyMethodDef xla_functions[] = {
    {"_xla_attributes", xla_attributes_of, METH_VARARGS,
     "_xla_attributes(function, instance, values, /)\n--\n\n"
     "Return the attributes of a call to the handler. See pack_arguments in call.h."},
    {"_xla_handler", xla_handler, METH_NOARGS,
     "_xla_handler()\n--\n\nReturn the handler, in a capsule."},
    {0},
};
