/* What the extension knows of NumPy: its types, and how to read and make an array's C struct.
 * The rest is in _frameworks/numpy.py. */
#include "exchange/exchange.h"

/* The leading fields of a dtype and of an array, as the C ABI of NumPy 1 and 2 fixes
 * them. Reading them takes a tenth of the time of the buffer protocol. */
typedef struct numpy_dtype {
  PyObject ob_base;
  PyTypeObject *scalar_type;
  char kind, letter, byte_order, flags;
  int number;
} numpy_dtype;

typedef struct numpy_array {
  PyObject ob_base;
  char *data;
  int ndim;
  Py_ssize_t *shape, *strides;
  PyObject *base;
  numpy_dtype *dtype;
  unsigned flags;
} numpy_array;

/* NumPy 1.17 gave the last flag to the results of broadcast_arrays. Its buffers count them as
 * read-only, and so do we, although its __dlpack__ does not. */
static const unsigned numpy_writable = 1u << 10, numpy_warns_on_write = 1u << 31;

/* By NumPy's type number. Those with no lanes are not known. */
static const ndb_dtype numpy_dtypes[] = {
    {NDB_BOOL, 8, 1},          {NDB_INT, 8, 1},  {NDB_UINT, 8, 1},     {NDB_INT, 16, 1},
    {NDB_UINT, 16, 1},         {NDB_INT, 32, 1}, {NDB_UINT, 32, 1},    {NDB_INT, 64, 1},
    {NDB_UINT, 64, 1},         {NDB_INT, 64, 1}, {NDB_UINT, 64, 1},    {NDB_FLOAT, 32, 1},
    {NDB_FLOAT, 64, 1},        {0, 0, 0},        {NDB_COMPLEX, 64, 1}, {NDB_COMPLEX, 128, 1},
    [23] = {NDB_FLOAT, 16, 1},
};

PyTypeObject *numpy_type;

static void find_numpy_type(PyObject *numpy) {
  PyObject *version = peek_attribute(numpy, names.__version__);
  const char *text = version ? PyUnicode_AsUTF8AndSize(version, NULL) : NULL;
  if (text && (strncmp(text, "1.", 2) == 0 || strncmp(text, "2.", 2) == 0))
    numpy_type = (PyTypeObject *)Py_XNewRef(peek_attribute(numpy, names.ndarray));
  PyErr_Clear();
}

producer_kind numpy_kind_of(PyTypeObject *type) {
  PyObject *numpy = peek_module(names.numpy);
  if (derives_from(type, numpy, names.ndarray)) {
    if (!numpy_type) find_numpy_type(numpy);
    return derives_from(type, peek_attribute(numpy, names.ma), names.MaskedArray) ? PRODUCER_MASKED
                                                                                  : PRODUCER_NUMPY;
  }
  /* Before the integers, of which timedelta64 is one. */
  if (derives_from(type, numpy, names.datetime64) || derives_from(type, numpy, names.timedelta64))
    return PRODUCER_TIME;
  bool is_real = derives_from(type, numpy, names.integer) ||
                 derives_from(type, numpy, names.floating) ||
                 derives_from(type, numpy, names.bool_);
  return is_real ? PRODUCER_REAL : PRODUCER_OTHER;
}

bool is_numpy_array(PyObject *object) {
  return numpy_type && PyObject_TypeCheck(object, numpy_type);
}

void *numpy_data(PyObject *object) { return ((numpy_array *)object)->data; }

ndb_array *block_under_numpy(PyObject *object) {
  while (object && is_numpy_array(object)) object = ((numpy_array *)object)->base;
  if (!object) return NULL;
  if (PyMemoryView_Check(object)) return block_under_memoryview(object);
  if (!PyCapsule_CheckExact(object)) return NULL;
  const char *name = PyCapsule_GetName(object); /* np.from_dlpack moves a tensor to its own. */
  bool versioned = name && strcmp(name, "numpy_dltensor_versioned") == 0;
  if (!versioned && (!name || strcmp(name, "numpy_dltensor") != 0)) return block_in_capsule(object);
  return ndb_managed_block((ndb_managed){PyCapsule_GetPointer(object, name), versioned});
}

bool numpy_is_read_only(PyObject *object) {
  unsigned flags = ((numpy_array *)object)->flags;
  return (flags & (numpy_writable | numpy_warns_on_write)) != numpy_writable;
}

bool describe_numpy(PyObject *object, description *out) {
  const numpy_array *array = (numpy_array *)object;
  size_t number = array->dtype->number;
  if (number >= sizeof numpy_dtypes / sizeof *numpy_dtypes || !numpy_dtypes[number].lanes ||
      array->dtype->byte_order == '>' || array->ndim > QUICK_DIMS)
    return false;
  ndb_dtype dtype = numpy_dtypes[number];
  out->tensor =
      (ndb_tensor){array->data, {NDB_CPU, 0}, array->ndim, {0}, array->shape, out->strides, 0};
  /* In one store. The block reads it in one load, which would have to wait for several. */
  memcpy(&out->tensor.dtype, &numpy_dtypes[number], sizeof dtype);
  out->flags = numpy_is_read_only(object) ? NDB_FLAG_READ_ONLY : 0;
  int shift = __builtin_ctz(dtype.bits / 8);
  Py_ssize_t all_strides = 0;
  for (int axis = 0; axis < array->ndim; axis++) {
    out->strides[axis] = array->strides[axis] >> shift;
    all_strides |= array->strides[axis];
  }
  return (all_strides & (dtype.bits / 8 - 1)) == 0; /* Otherwise they count no whole elements. */
}

/* ---- Array.numpy ---- */

/* Entries of NumPy's table of C functions, whose places its ABI fixes. */
static struct {
  PyObject *(*dtype_from_number)(int);
  PyObject *(*new_array)(PyTypeObject *, PyObject *dtype, int ndim, const int64_t *shape,
                         const int64_t *strides, void *data, int flags, PyObject *);
  int (*set_base)(PyObject *array, PyObject *base);
} api;

static int find_api(void) {
  enum { DTYPE_FROM_NUMBER = 45, NEW_ARRAY = 94, SET_BASE = 282 };
  PyObject *capsule = CALL_PYTHON("ndbridge._frameworks.numpy", "c_api", NULL);
  if (!capsule) return -1;
  if (!numpy_type) find_numpy_type(peek_module(names.numpy));
  void **table = numpy_type && capsule != Py_None ? PyCapsule_GetPointer(capsule, NULL) : NULL;
  if (table) {
    api.dtype_from_number = table[DTYPE_FROM_NUMBER];
    api.new_array = table[NEW_ARRAY];
    api.set_base = table[SET_BASE];
  }
  Py_DECREF(capsule);
  return PyErr_Occurred() ? -1 : 0;
}

static int number_of(ndb_dtype dtype) {
  for (size_t number = 0; number < sizeof numpy_dtypes / sizeof *numpy_dtypes; number++)
    if (memcmp(&numpy_dtypes[number], &dtype, sizeof dtype) == 0) return (int)number;
  return -1;
}

static PyObject *new_numpy_array(ndb_array *block, int number) {
  const ndb_tensor *tensor = &block->tensor;
  int64_t strides[NDB_MAX_DIMS];
  for (int axis = 0; axis < tensor->ndim; axis++)
    strides[axis] = tensor->strides[axis] * (tensor->dtype.bits / 8);
  int flags = block->flags & NDB_FLAG_READ_ONLY ? 0 : numpy_writable;
  PyObject *base = block_capsule(block), *dtype = base ? api.dtype_from_number(number) : NULL;
  /* new_array takes the dtype, and set_base the base, even on failure. */
  PyObject *array = dtype ? api.new_array(numpy_type, dtype, tensor->ndim, tensor->shape, strides,
                                          tensor->data, flags, NULL)
                          : NULL;
  if (!array)
    Py_XDECREF(base);
  else if (api.set_base(array, base) < 0)
    Py_CLEAR(array);
  return array;
}

PyObject *array_numpy(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  ndb_array *block = api.new_array || find_api() == 0 ? peek_block(self) : NULL;
  if (!block) return NULL;
  int number = number_of(block->tensor.dtype);
  if (api.new_array && number >= 0 && block->tensor.device.type == NDB_CPU && block->tensor.data)
    return new_numpy_array(block, number);
  return CALL_PYTHON("ndbridge._frameworks.numpy", "from_array", self);
}
