/* Module functions whose work Go does. */
#include "call.h"
#include "shim.h"

typedef struct layout {
  int64_t shape[NDB_MAX_DIMS];
  int ndim;
  ndb_dtype dtype;
  ndb_device device;
} layout;

static inline int parse_layout(PyObject *shape, PyObject *dtype, PyObject *device, layout *out) {
  out->dtype = (ndb_dtype){NDB_FLOAT, 32, 1};
  out->device = (ndb_device){NDB_CPU, 0};
  out->ndim = parse_dims(shape, out->shape);
  if (out->ndim < 0 || (dtype && parse_dtype(dtype, &out->dtype) < 0)) return -1;
  return device ? parse_device(device, &out->device) : 0;
}

static inline ndb_array *allocate(const layout *want) {
  ndb_array *block = NULL;
  if (want->device.type == NDB_CPU)
    CALL_GO(ndb_array_empty, want->shape, want->ndim, want->dtype, want->device, &block);
  else
    CALL_GO_UNLOCKED(ndb_array_empty, want->shape, want->ndim, want->dtype, want->device, &block);
  return block;
}

static PyObject *empty(PyObject *module, PyObject *const *args, Py_ssize_t nargs,
                       PyObject *kwnames) {
  (void)module;
  static const signature signature = {
      "empty", 1, 3, 3, {&names.shape, &names.dtype, &names.device}};
  PyObject *values[3] = {0};
  layout want;
  if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
      parse_layout(values[0], values[1], values[2], &want) < 0)
    return NULL;
  return wrap_block(allocate(&want));
}

static PyObject *zeros(PyObject *module, PyObject *const *args, Py_ssize_t nargs,
                       PyObject *kwnames) {
  (void)module;
  static const signature signature = {
      "zeros", 1, 3, 3, {&names.shape, &names.dtype, &names.device}};
  PyObject *values[3] = {0};
  layout want;
  ndb_array *block = NULL;
  if (parse_arguments(&signature, args, nargs, kwnames, values) == 0 &&
      parse_layout(values[0], values[1], values[2], &want) == 0)
    CALL_GO_UNLOCKED(ndb_array_zeros, want.shape, want.ndim, want.dtype, want.device, &block);
  return wrap_block(block);
}

typedef struct scalar {
  ndb_dtype dtype;
  union {
    int64_t integer;
    uint64_t natural;
    double parts[2];
  };
} scalar;

static int parse_scalar(PyObject *object, scalar *out) {
  PyObject *number = call_python("ndbridge._elements", "plain_number", object);
  if (!number) return -1;
  if (PyLong_Check(number)) {
    int overflow;
    *out = (scalar){{NDB_INT, 64, 1}, .integer = PyLong_AsLongLongAndOverflow(number, &overflow)};
    if (overflow) *out = (scalar){{NDB_UINT, 64, 1}, .natural = PyLong_AsUnsignedLongLong(number)};
  } else {
    *out = (scalar){
        PyComplex_Check(number) ? (ndb_dtype){NDB_COMPLEX, 128, 1} : (ndb_dtype){NDB_FLOAT, 64, 1},
        .parts = {PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number)}};
  }
  Py_DECREF(number);
  return PyErr_Occurred() ? -1 : 0;
}

static PyObject *full(PyObject *module, PyObject *const *args, Py_ssize_t nargs,
                      PyObject *kwnames) {
  (void)module;
  static const signature signature = {
      "full", 2, 4, 4, {&names.shape, &names.fill_value, &names.dtype, &names.device}};
  PyObject *values[4] = {0};
  layout want;
  scalar value;
  if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
      parse_layout(values[0], values[2], values[3], &want) < 0 ||
      parse_scalar(values[1], &value) < 0)
    return NULL;
  ndb_array *block = allocate(&want);
  if (block && CALL_GO_UNLOCKED(ndb_array_fill, block, value.parts, value.dtype) < 0) {
    release_block(block);
    return NULL;
  }
  return wrap_block(block);
}

static PyObject *copy(PyObject *module, PyObject *const *args, Py_ssize_t nargs,
                      PyObject *kwnames) {
  (void)module;
  static const signature signature = {"copy", 2, 2, 2, {&names.dst, &names.src}};
  PyObject *values[2] = {0};
  if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) return NULL;
  ndb_array *dst = borrow_tensor(values[0], true);
  ndb_array *src = dst ? borrow_tensor(values[1], false) : NULL;
  int status = src ? CALL_GO_UNLOCKED(ndb_copy, dst, src) : -1;
  if (status == 0 && src->fence) status = order_hand_back(values[1], src);
  if (status == 0 && dst->fence) status = order_hand_back(values[0], dst);
  return_tensor(values[1], src);
  return_tensor(values[0], dst);
  return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *stats(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  begin_go();
  end_go(); /* Queued imports are as good as gone. */
  ndb_stats sum = {0}, one;
  for (library *lib = libraries; lib; lib = lib->next) {
    if (!lib->handle) continue;
    __typeof__(ndb_read_stats) *read_stats = library_symbol(lib, "ndb_read_stats");
    if (!read_stats) return NULL;
    ndb_status status = read_stats(&one, sizeof one);
    if (status) return raise_status(status, lib->last_error());
    for (size_t i = 0; i < sizeof sum / sizeof(int64_t); i++)
      ((int64_t *)&sum)[i] += ((int64_t *)&one)[i];
  }
  int64_t imports = __atomic_load_n(&ndb_self.live_imports, __ATOMIC_RELAXED);
  int64_t exports = __atomic_load_n(&ndb_self.live_exports, __ATOMIC_RELAXED);
  return Py_BuildValue("{slslslslslsl}", "live_bytes", sum.live_bytes, "peak_bytes", sum.peak_bytes,
                       "live_buffers", sum.live_buffers + imports, "live_imports",
                       sum.live_imports + imports, "live_exports", sum.live_exports + exports,
                       "pending_bytes", sum.pending_bytes);
}

static int32_t num_threads;

int apply_num_threads(library *lib) {
  __typeof__(ndb_set_num_threads) *set = library_symbol(lib, "ndb_set_num_threads");
  if (!set) return -1;
  ndb_status status = set(num_threads, NULL);
  if (status) raise_status(status, lib->last_error());
  return status ? -1 : 0;
}

static PyObject *set_num_threads(PyObject *module, PyObject *argument) {
  (void)module;
  Py_ssize_t count = PyNumber_AsSsize_t(argument, NULL);
  if (count == -1 && PyErr_Occurred()) return NULL;
  if (count < 0) return PyErr_Format(PyExc_ValueError, "want 0 or more threads, got %zd", count);
  num_threads = (int32_t)Py_MIN(count, INT32_MAX);
  for (library *lib = libraries; lib; lib = lib->next)
    if (lib->handle && apply_num_threads(lib) < 0) return NULL;
  Py_RETURN_NONE;
}

PyMethodDef array_functions[] = {
    {"empty", FASTCALL(empty), FASTCALL_KEYWORDS,
     "empty(shape, dtype='float32', device='cpu')\n--\n\n"
     "Return a contiguous array with arbitrary contents, allocated by Go."},
    {"zeros", FASTCALL(zeros), FASTCALL_KEYWORDS,
     "zeros(shape, dtype='float32', device='cpu')\n--\n\nReturn a contiguous array of zeros."},
    {"full", FASTCALL(full), FASTCALL_KEYWORDS,
     "full(shape, fill_value, dtype='float32', device='cpu')\n--\n\n"
     "Return a contiguous array in which every element is fill_value."},
    {"copy", FASTCALL(copy), FASTCALL_KEYWORDS,
     "copy(dst, src)\n--\n\n"
     "Write src's elements to dst, which has the same shape.\n\n"
     "They may be tensors of any library, differ in strides, dtype and device, and\n"
     "overlap. The GIL is released meanwhile."},
    {"set_num_threads", set_num_threads, METH_O,
     "set_num_threads(count, /)\n--\n\n"
     "Set how many threads one large copy may use. 0 restores the default: one per CPU."},
    {"_stats", stats, METH_NOARGS, "_stats()\n--\n\nThe fields of Stats, as a dict."},
    {0},
};
