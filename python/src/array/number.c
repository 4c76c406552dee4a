/* A 0-d array as a Python number. */
#include "array/array.h"

typedef struct pair {
  double parts[2];
} pair;

/* Returns None unless the array is on the CPU and C has its type. */
static PyObject *read_number(const ndb_tensor *tensor) {
  if (tensor->device.type != NDB_CPU || tensor->dtype.lanes != 1) Py_RETURN_NONE;
#define READ(kind, Type, convert)                                             \
  if (tensor->dtype.code == kind && tensor->dtype.bits == 8 * sizeof(Type)) { \
    Type value; /* The element may be misaligned. */                          \
    memcpy(&value, (char *)tensor->data + tensor->byte_offset, sizeof value); \
    return convert;                                                           \
  }
  READ(NDB_FLOAT, float, PyFloat_FromDouble(value))
  READ(NDB_FLOAT, double, PyFloat_FromDouble(value))
  READ(NDB_INT, int64_t, PyLong_FromLongLong(value))
  READ(NDB_INT, int32_t, PyLong_FromLong(value))
  READ(NDB_INT, int16_t, PyLong_FromLong(value))
  READ(NDB_INT, int8_t, PyLong_FromLong(value))
  READ(NDB_UINT, uint64_t, PyLong_FromUnsignedLongLong(value))
  READ(NDB_UINT, uint32_t, PyLong_FromUnsignedLong(value))
  READ(NDB_UINT, uint16_t, PyLong_FromLong(value))
  READ(NDB_UINT, uint8_t, PyLong_FromLong(value))
  READ(NDB_BOOL, uint8_t, PyBool_FromLong(value))
  READ(NDB_COMPLEX, pair, PyComplex_FromDoubles(value.parts[0], value.parts[1]))
#undef READ
  Py_RETURN_NONE;
}

static ndb_dtype widest(ndb_dtype dtype) {
  if (dtype.code == NDB_INT || dtype.code == NDB_UINT) return (ndb_dtype){dtype.code, 64, 1};
  bool is_complex = dtype.code == NDB_COMPLEX || dtype.code == NDB_BCOMPLEX;
  return is_complex ? (ndb_dtype){NDB_COMPLEX, 128, 1} : (ndb_dtype){NDB_FLOAT, 64, 1};
}

/* Has Go convert the element, and bring it to the CPU. */
static PyObject *read_converted(ndb_array *block) {
  ndb_array *wide = NULL;
  if (CALL_GO_OVER(&block->tensor, ndb_array_astype, block, widest(block->tensor.dtype), &wide) < 0)
    return NULL;
  if (wide->tensor.device.type != NDB_CPU) {
    ndb_array *host = copy_block(wide, (ndb_device){NDB_CPU, 0});
    release_block(wide);
    if (!(wide = host)) return NULL;
  }
  PyObject *number = read_number(&wide->tensor);
  release_block(wide);
  return number;
}

PyObject *array_number(PyObject *self) {
  ndb_array *block = hold_block(self);
  if (!block) return NULL;
  PyObject *number = NULL;
  if (block->tensor.ndim > 0) {
    PyObject *shape = array_shape(self, NULL);
    if (shape)
      PyErr_Format(PyExc_TypeError,
                   "only a 0-d array is a number or a truth value, and this has shape %R", shape);
    Py_XDECREF(shape);
  } else if ((number = read_number(&block->tensor)) == Py_None) {
    Py_DECREF(number);
    number = read_converted(block);
  }
  release_block(block);
  return number;
}

static PyObject *number_as(PyObject *self, PyObject *(*convert)(PyObject *)) {
  PyObject *number = array_number(self), *converted = number ? convert(number) : NULL;
  Py_XDECREF(number);
  return converted;
}

static PyObject *to_complex(PyObject *number) {
  return PyObject_CallFunctionObjArgs((PyObject *)&PyComplex_Type, number, NULL);
}

PyObject *array_int(PyObject *self) {
  TAKE_TURN();
  return number_as(self, PyNumber_Long);
}

PyObject *array_float(PyObject *self) {
  TAKE_TURN();
  return number_as(self, PyNumber_Float);
}

PyObject *array_complex(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  return number_as(self, to_complex);
}

int array_bool(PyObject *self) {
  TAKE_TURN();
  PyObject *number = array_number(self);
  int truth = number ? PyObject_IsTrue(number) : -1;
  Py_XDECREF(number);
  return truth;
}
