/* An Array object: one reference to a block, and what can be read from it. */
#include "array/array.h"

PyTypeObject *array_type;

PyObject *wrap_block(ndb_array *block) {
  if (!block) return NULL;
  ArrayObject *array = PyObject_Malloc(sizeof *array);
  if (!array) {
    release_block(block);
    return PyErr_NoMemory();
  }
  array->block = block;
  array->weakrefs = NULL;
  array->member = NULL;
  PyObject *object = PyObject_Init(&array->ob_base, array_type);
  arrays_made++;
  if ((entered_scopes && join_innermost_scope(object) < 0) ||
      (array_observer && notify_observer(object) < 0))
    Py_CLEAR(object);
  return object;
}

ndb_array *peek_block(PyObject *array) {
  ndb_array *block = ((ArrayObject *)array)->block;
  if (!block) PyErr_SetString(PyExc_ValueError, "array is closed");
  return block;
}

ndb_array *hold_block(PyObject *array) {
  ndb_array *block = peek_block(array);
  if (block) ndb_block_retain(block);
  return block;
}

void array_dealloc(PyObject *self) {
  TAKE_TURN();
  ArrayObject *array = (ArrayObject *)self;
  if (array->member) leave_scope(self);
  if (array->weakrefs) PyObject_ClearWeakRefs(self);
  ndb_array *block = array->block;
  PyObject_Free(self);
  Py_DECREF(array_type);
  release_block(block);
}

void close_array(PyObject *array) {
  ndb_array *block = ((ArrayObject *)array)->block;
  ((ArrayObject *)array)->block = NULL;
  if (((ArrayObject *)array)->member) leave_scope(array);
  release_block(block);
}

PyObject *array_close(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  close_array(self);
  Py_RETURN_NONE;
}

PyObject *array_enter(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  return peek_block(self) ? Py_NewRef(self) : NULL;
}

static PyObject *tuple_of(const int64_t *values, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *item = PyLong_FromLongLong(values[i]);
    if (!item || PyTuple_SetItem(tuple, i, item) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

/* Defines a getter or a method without arguments. It holds the block, since any
 * allocation may run a finalizer that closes the array. */
#define READER(name, Extra, expression)          \
  PyObject *name(PyObject *self, Extra unused) { \
    TAKE_TURN();                                 \
    (void)unused;                                \
    ndb_array *block = hold_block(self);         \
    if (!block) return NULL;                     \
    PyObject *result = (expression);             \
    release_block(block);                        \
    return result;                               \
  }

READER(array_shape, void *, tuple_of(block->tensor.shape, block->tensor.ndim))
READER(array_strides, void *, tuple_of(block->tensor.strides, block->tensor.ndim))
READER(array_ndim, void *, PyLong_FromLong(block->tensor.ndim))
READER(array_dtype, void *, dtype_name(block->tensor.dtype))
READER(array_device, void *, device_name(block->tensor.device))
READER(array_nbytes, void *, PyLong_FromLongLong(ndb_block_num_bytes(block)))
READER(array_readonly, void *, PyBool_FromLong(block->flags &NDB_FLAG_READ_ONLY))
READER(array_padded, void *, PyBool_FromLong(block->flags &NDB_FLAG_SUB_BYTE_PADDED))
READER(array_data_ptr, PyObject *,
       PyLong_FromSize_t((uintptr_t)block->tensor.data + block->tensor.byte_offset))
READER(array_is_contiguous, PyObject *, PyBool_FromLong(ndb_is_contiguous(&block->tensor, false)))

PyObject *array_closed(PyObject *self, void *unused) {
  TAKE_TURN();
  (void)unused;
  return PyBool_FromLong(!((ArrayObject *)self)->block);
}

PyObject *array_sizeof(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  const ndb_array *block = ((ArrayObject *)self)->block;
  return PyLong_FromSize_t(sizeof(ArrayObject) + (block ? ndb_block_num_bytes(block) : 0));
}

PyObject *array_stride(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames) {
  TAKE_TURN();
  static const signature signature = {"stride", 0, 1, 1, {&names.dim}};
  PyObject *dim = NULL;
  if (parse_arguments(&signature, args, nargs, kwnames, &dim) < 0) return NULL;
  if (!given(dim)) return array_strides(self, NULL);
  Py_ssize_t axis = PyNumber_AsSsize_t(dim, PyExc_IndexError);
  ndb_array *block = axis == -1 && PyErr_Occurred() ? NULL : peek_block(self);
  if (!block) return NULL;
  int ndim = block->tensor.ndim;
  if (axis < -ndim || axis >= ndim)
    return PyErr_Format(PyExc_IndexError, "dim %zd is out of range for %d axes", axis, ndim);
  return PyLong_FromLongLong(block->tensor.strides[axis < 0 ? axis + ndim : axis]);
}

Py_ssize_t array_length(PyObject *self) {
  TAKE_TURN();
  ndb_array *block = peek_block(self);
  if (block && block->tensor.ndim > 0) return block->tensor.shape[0];
  if (block) PyErr_SetString(PyExc_TypeError, "a 0-d array has no length");
  return -1;
}

/* Arrays compare by identity. Against a number, that would quietly be false. */
PyObject *array_compare(PyObject *self, PyObject *other, int operation) {
  TAKE_TURN();
  (void)self, (void)operation;
  if (!PyLong_Check(other) && !PyFloat_Check(other) && !PyComplex_Check(other))
    return Py_NewRef(Py_NotImplemented);
  PyErr_SetString(PyExc_TypeError,
                  "an Array does not compare its elements: use .numpy(), float() or int()");
  return NULL;
}

Py_hash_t array_hash(PyObject *self) {
  TAKE_TURN();
  return (uintptr_t)self / sizeof(PyObject);
}
