/* The buffer protocol, in both directions. */
#include "exchange/exchange.h"

/* Of two formats for one dtype, exports use the first. */
static const struct format {
  char text[3];
  uint8_t code, bits;
} formats[] = {
    {"f", NDB_FLOAT, 32}, {"d", NDB_FLOAT, 64},    {"B", NDB_UINT, 8},       {"l", NDB_INT, 64},
    {"i", NDB_INT, 32},   {"h", NDB_INT, 16},      {"b", NDB_INT, 8},        {"L", NDB_UINT, 64},
    {"I", NDB_UINT, 32},  {"H", NDB_UINT, 16},     {"e", NDB_FLOAT, 16},     {"?", NDB_BOOL, 8},
    {"q", NDB_INT, 64},   {"Q", NDB_UINT, 64},     {"n", NDB_INT, 64},       {"N", NDB_UINT, 64},
    {"c", NDB_UINT, 8},   {"Zf", NDB_COMPLEX, 64}, {"Zd", NDB_COMPLEX, 128}, {"l", NDB_INT, 32},
    {"L", NDB_UINT, 32},
};
static const struct format *const formats_end = formats + sizeof formats / sizeof *formats;

/* ---- In ---- */

static int parse_format(const Py_buffer *view, ndb_dtype *out) {
  const char *whole = view->format ? view->format : "B", *text = whole;
  bool big_endian = *text == '>' || *text == '!';
  if (*text == '@' || *text == '=' || *text == '<' || (big_endian && view->itemsize == 1)) text++;
  for (const struct format *format = formats; format < formats_end; format++) {
    if (format->text[0] != text[0] || format->bits != 8 * view->itemsize ||
        format->text[1] != text[1] || (text[1] && text[2]))
      continue;
    *out = (ndb_dtype){format->code, format->bits, 1};
    return 0;
  }
  PyErr_Format(PyExc_BufferError, "buffer format '%s' %s", whole,
               big_endian ? "is not in this machine's byte order" : "has no DLPack dtype");
  return -1;
}

/* Describes a PyBUF_RECORDS_RO view. out->shape and out->strides have room for NDB_MAX_DIMS. */
static int describe_buffer(const Py_buffer *view, ndb_tensor *out) {
  if (parse_format(view, &out->dtype) < 0) return -1;
  if (view->ndim < 0 || view->ndim > NDB_MAX_DIMS || view->suboffsets) {
    PyErr_SetString(PyExc_BufferError, "the buffer has suboffsets or a bad ndim");
    return -1;
  }
  out->data = view->buf;
  out->device = (ndb_device){NDB_CPU, 0};
  out->ndim = view->ndim;
  out->byte_offset = 0;
  int item_shift = __builtin_ctzl(view->itemsize);
  uint64_t row_major = view->itemsize;
  for (int axis = view->ndim - 1; axis >= 0; axis--) {
    int64_t length = view->shape ? view->shape[axis] : view->len >> item_shift;
    int64_t stride = view->strides ? view->strides[axis] : (int64_t)row_major;
    if (stride & (view->itemsize - 1) && length > 1) {
      PyErr_Format(PyExc_BufferError, "strides[%d] is %zd bytes, not a multiple of the item size",
                   axis, (Py_ssize_t)stride);
      return -1;
    }
    out->shape[axis] = length;
    out->strides[axis] = stride >> item_shift;
    row_major *= length;
  }
  return 0;
}

/* A buffer as a managed tensor, so that it is released like every other import. */
typedef struct managed_buffer {
  ndb_versioned managed;
  Py_buffer view;
} managed_buffer;

static void delete_buffer(ndb_versioned *managed) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyBuffer_Release(&((managed_buffer *)managed)->view);
  PyGILState_Release(gil);
  free(managed);
}

ndb_array *import_buffer(PyObject *object) {
  managed_buffer *buffer = malloc(sizeof *buffer);
  if (!buffer) return (void *)PyErr_NoMemory();
  if (PyObject_GetBuffer(object, &buffer->view, PyBUF_RECORDS_RO) < 0) {
    free(buffer);
    return NULL;
  }
  int64_t shape[NDB_MAX_DIMS], strides[NDB_MAX_DIMS]; /* Only read while importing. */
  buffer->managed = (ndb_versioned){.major = NDB_DLPACK_MAJOR,
                                    .minor = NDB_DLPACK_MINOR,
                                    .deleter = delete_buffer,
                                    .flags = buffer->view.readonly ? NDB_FLAG_READ_ONLY : 0,
                                    .tensor = {.shape = shape, .strides = strides}};
  /* A view of our own array needs only that array's memory, so round trips do not pile up. */
  ndb_array *own = PyMemoryView_Check(object) ? block_under_memoryview(object) : NULL;
  bool is_described = describe_buffer(&buffer->view, &buffer->managed.tensor) == 0;
  if (is_described && !own) return import_managed((ndb_managed){&buffer->managed, true});
  ndb_array *alias =
      is_described ? make_alias(own, &buffer->managed.tensor, buffer->managed.flags) : NULL;
  delete_buffer(&buffer->managed);
  return alias;
}

/* ---- Out ---- */

static const char *format_of(ndb_dtype dtype) {
  for (const struct format *format = formats; format < formats_end; format++)
    if (format->code == dtype.code && format->bits == dtype.bits && dtype.lanes == 1)
      return format->text;
  return NULL;
}

static bool wants(int flags, int what) { return (flags & what) == what; }

static const char *refusal(const ndb_array *block, int flags) {
  const ndb_tensor *tensor = &block->tensor;
  bool row_major = ndb_is_contiguous(tensor, false), column_major = ndb_is_contiguous(tensor, true);
  if (!ndb_device_is_host(tensor->device)) return "it is not in host memory: use .to('cpu')";
  if (wants(flags, PyBUF_WRITABLE) && block->flags & NDB_FLAG_READ_ONLY) return "it is read-only";
  /* torch.asarray asks so, and would take the bytes for a flat tensor of its default dtype. */
  if (!wants(flags, PyBUF_ND))
    return "the request would lose its shape and dtype: pass memoryview(a) for its bytes, or use "
           "a.torch() or a.numpy()";
  if ((wants(flags, PyBUF_FORMAT) && !format_of(tensor->dtype)) ||
      ndb_element_bits(tensor->dtype, block->flags) % 8 != 0)
    return "its dtype has no buffer format: view it as uint8";
  if ((!row_major && (!wants(flags, PyBUF_STRIDES) || wants(flags, PyBUF_C_CONTIGUOUS))) ||
      (!column_major && wants(flags, PyBUF_F_CONTIGUOUS)) ||
      (!row_major && !column_major && wants(flags, PyBUF_ANY_CONTIGUOUS)))
    return "it is not contiguous: use .contiguous()";
  return NULL;
}

/* What a view owns. With its own reference, it outlives Array.close(). */
typedef struct view_state {
  ndb_array *block;
  Py_ssize_t strides[];
} view_state;

static view_state *new_view_state(ndb_array *block, int flags) {
  const char *reason = refusal(block, flags);
  if (reason)
    return (void *)PyErr_Format(PyExc_BufferError, "no buffer for this array: %s", reason);
  if (block->tensor.device.type != NDB_CPU && order_for_host(block) < 0) return NULL;
  view_state *state = malloc(sizeof *state + block->tensor.ndim * sizeof *state->strides);
  return state ? state : (void *)PyErr_NoMemory();
}

int array_getbuffer(PyObject *self, Py_buffer *view, int flags) {
  TAKE_TURN();
  static char nothing; /* The data of an empty array may be NULL; a buffer's may not. */
  view->obj = NULL;
  ndb_array *block = hold_block(self);
  view_state *state = block ? new_view_state(block, flags) : NULL;
  if (!state) {
    release_block(block);
    return -1;
  }
  const ndb_tensor *tensor = &block->tensor;
  Py_ssize_t item_size = (ndb_element_bits(tensor->dtype, block->flags) + 7) / 8;
  state->block = block;
  for (int axis = 0; axis < tensor->ndim; axis++)
    state->strides[axis] = tensor->strides[axis] * item_size;
  *view = (Py_buffer){
      .buf = tensor->data ? tensor->data : &nothing,
      .obj = Py_NewRef(self),
      .len = ndb_block_num_bytes(block),
      .itemsize = item_size,
      .readonly = (block->flags & NDB_FLAG_READ_ONLY) != 0,
      .ndim = tensor->ndim,
      .format = wants(flags, PyBUF_FORMAT) ? (char *)format_of(tensor->dtype) : NULL,
      .shape = tensor->ndim ? tensor->shape : NULL,
      .strides = wants(flags, PyBUF_STRIDES) && tensor->ndim ? state->strides : NULL,
      .internal = state,
  };
  return 0;
}

void array_releasebuffer(PyObject *self, Py_buffer *view) {
  TAKE_TURN();
  (void)self;
  view_state *state = view->internal;
  release_block(state->block);
  free(state);
}

ndb_array *block_under_memoryview(PyObject *memoryview) {
  PyObject *exporter = PyObject_GetAttr(memoryview, names.obj);
  ndb_array *block = NULL;
  Py_buffer view;
  if (exporter && Py_TYPE(exporter) == array_type &&
      PyObject_GetBuffer(memoryview, &view, PyBUF_FULL_RO) == 0) {
    block = ((view_state *)view.internal)->block; /* The array itself may have been closed. */
    PyBuffer_Release(&view);
  }
  Py_XDECREF(exporter);
  PyErr_Clear();
  return block;
}
