/* The functions that make a new array. Go allocates it. */
#include "array/array.h"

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

static inline ndb_array *allocate_zeros(layout *want) {
  ndb_tensor outline = {.device = want->device, .ndim = want->ndim, .shape = want->shape};
  ndb_array *block = NULL;
  if (is_quick_work(&outline))
    CALL_GO(ndb_array_zeros, want->shape, want->ndim, want->dtype, want->device, &block);
  else
    CALL_GO_UNLOCKED(ndb_array_zeros, want->shape, want->ndim, want->dtype, want->device, &block);
  return block;
}

static PyObject *empty(PyObject *module, PyObject *const *args, Py_ssize_t nargs,
                       PyObject *kwnames) {
  TAKE_TURN();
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
  TAKE_TURN();
  (void)module;
  static const signature signature = {
      "zeros", 1, 3, 3, {&names.shape, &names.dtype, &names.device}};
  PyObject *values[3] = {0};
  layout want;
  if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
      parse_layout(values[0], values[1], values[2], &want) < 0)
    return NULL;
  return wrap_block(allocate_zeros(&want));
}

typedef struct scalar {
  ndb_dtype dtype;
  union {
    int64_t integer;
    uint64_t natural;
    double parts[2];
  };
} scalar;

static PyObject *plain_number(PyObject *object) {
  if (PyFloat_CheckExact(object) || PyLong_CheckExact(object)) return Py_NewRef(object);
  if (Py_TYPE(object) == array_type) return array_number(object);
  return CALL_PYTHON("ndbridge._array.elements", "plain_number", object);
}

static int parse_scalar(PyObject *object, scalar *out) {
  PyObject *number = plain_number(object);
  if (!number) return -1;
  if (PyLong_Check(number)) {
    int overflow;
    *out = (scalar){{NDB_INT, 64, 1}, .integer = PyLong_AsLongLongAndOverflow(number, &overflow)};
    if (overflow) *out = (scalar){{NDB_UINT, 64, 1}, .natural = PyLong_AsUnsignedLongLong(number)};
    if (PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "an integer value must fit 64 bits");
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
  TAKE_TURN();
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
  if (block && CALL_GO_OVER(&block->tensor, ndb_array_fill, block, value.parts, value.dtype) < 0) {
    release_block(block);
    return NULL;
  }
  return wrap_block(block);
}

static PyObject *empty_shared(PyObject *module, PyObject *args) {
  TAKE_TURN();
  (void)module;
  PyObject *shape_object, *dtype_object;
  int64_t shape[NDB_MAX_DIMS];
  ndb_dtype dtype = {NDB_FLOAT, 32, 1};
  if (!PyArg_ParseTuple(args, "OO", &shape_object, &dtype_object)) return NULL;
  int ndim = parse_dims(shape_object, shape);
  if (ndim < 0 || parse_dtype(dtype_object, &dtype) < 0 || library_ready(stock_library) < 0)
    return NULL;
  ndb_array *block;
  if (CALL_LIBRARY(stock_library, ndb_array_empty_shared, shape, ndim, dtype, &block)) return NULL;
  return wrap_block(block);
}

PyMethodDef create_functions[] = {
    {"empty", FASTCALL(empty), FASTCALL_KEYWORDS,
     "empty(shape, dtype='float32', device='cpu')\n--\n\n"
     "Return a contiguous array with arbitrary contents, allocated by Go."},
    {"zeros", FASTCALL(zeros), FASTCALL_KEYWORDS,
     "zeros(shape, dtype='float32', device='cpu')\n--\n\nReturn a contiguous array of zeros."},
    {"full", FASTCALL(full), FASTCALL_KEYWORDS,
     "full(shape, fill_value, dtype='float32', device='cpu')\n--\n\n"
     "Return a contiguous array in which every element is fill_value."},
    {"_empty_shared", empty_shared, METH_VARARGS, NULL},
    {0},
};
