/* Splits a CPU array into the bytes that it spans and a layout, and joins them again.
 * Neither needs Go, so a process that only passes arrays on never starts it. */
#include "array/array.h"

/* An Array that starts `offset` bytes after the first element of `whole`, within its span. */
static PyObject *part_of(ndb_array *whole, ndb_tensor tensor, int64_t offset, uint64_t flags) {
  if (whole->tensor.device.type != NDB_CPU) return raise_status(NDB_ERR_DEVICE, "want the cpu");
  tensor.device = whole->tensor.device;
  tensor.data = (void *)((uintptr_t)whole->tensor.data + offset);
  ndb_array *part;
  ndb_status status =
      ndb_block_borrow(whole, &tensor, flags | (whole->flags & NDB_FLAG_READ_ONLY), &part);
  if (status == NDB_ERR_OUT_OF_MEMORY) return PyErr_NoMemory();
  if (status) return PyErr_Format(PyExc_ValueError, "%s", ndb_error_message());
  ndb_extent inner = ndb_block_extent(part), outer = ndb_block_extent(whole);
  if (offset < outer.start - inner.start || offset > outer.end - inner.end) {
    release_block(part);
    return PyErr_Format(PyExc_ValueError, "%ld bytes from offset %ld do not fit in %ld",
                        inner.end - inner.start, offset, outer.end - outer.start);
  }
  return wrap_block(part);
}

static PyObject *split(PyObject *module, PyObject *args) {
  TAKE_TURN();
  (void)module;
  PyObject *array;
  ndb_array *block = PyArg_ParseTuple(args, "O!", array_type, &array) ? hold_block(array) : NULL;
  if (!block) return NULL;
  if (ndb_dtype_is_later(block->tensor.dtype)) { /* It has no name by which to join it again. */
    release_block(block);
    return raise_status(NDB_ERR_DTYPE, "cannot store a dtype from a later version of DLPack");
  }
  ndb_extent bytes = ndb_block_extent(block);
  int64_t size = bytes.end - bytes.start;
  ndb_tensor tensor = {.ndim = 1, .dtype = {NDB_UINT, 8, 1}, .shape = &size};
  PyObject *part = part_of(block, tensor, bytes.start, 0);
  release_block(block);
  return part ? Py_BuildValue("Nl", part, -bytes.start) : NULL;
}

static PyObject *join(PyObject *module, PyObject *args) {
  TAKE_TURN();
  (void)module;
  PyObject *array, *dtype, *shape_object, *strides_object;
  int64_t offset, shape[NDB_MAX_DIMS], strides[NDB_MAX_DIMS];
  int read_only, padded;
  if (!PyArg_ParseTuple(args, "O!UOOlpp", array_type, &array, &dtype, &shape_object,
                        &strides_object, &offset, &read_only, &padded))
    return NULL;
  ndb_tensor tensor = {.ndim = parse_dims(shape_object, shape), .shape = shape, .strides = strides};
  if (tensor.ndim < 0 || parse_dtype(dtype, &tensor.dtype) < 0) return NULL;
  int count = parse_dims(strides_object, strides);
  if (count < 0) return NULL;
  if (count != tensor.ndim)
    return PyErr_Format(PyExc_ValueError, "got %d strides for %d axes", count, tensor.ndim);
  ndb_array *block = hold_block(array);
  if (!block) return NULL;
  uint64_t flags = (read_only ? NDB_FLAG_READ_ONLY : 0) | (padded ? NDB_FLAG_SUB_BYTE_PADDED : 0);
  PyObject *part = part_of(block, tensor, offset, flags);
  release_block(block);
  return part;
}

PyMethodDef span_functions[] = {
    {"_split", split, METH_VARARGS, NULL},
    {"_join", join, METH_VARARGS, NULL},
    {0},
};
