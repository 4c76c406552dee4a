/* The Array type: one reference to a block, and what can be read from it. */
#include "shim.h"

/* Needs Python.h. */
#include <structmember.h>

PyTypeObject *array_type;
int (*array_observer)(PyObject *array, bool made);

PyObject *wrap_block(ndb_array *block) {
  if (!block) return NULL;
  ArrayObject *array = PyObject_Malloc(sizeof *array);
  if (!array) {
    release_block(block);
    return PyErr_NoMemory();
  }
  array->block = block;
  array->weakrefs = NULL;
  PyObject *object = PyObject_Init(&array->ob_base, array_type);
  arrays_made++;
  if (array_observer && array_observer(object, true) < 0) Py_CLEAR(object);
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

static void array_dealloc(PyObject *self) {
  ArrayObject *array = (ArrayObject *)self;
  if (array->weakrefs) PyObject_ClearWeakRefs(self);
  ndb_array *block = array->block;
  PyObject_Free(self);
  Py_DECREF(array_type);
  release_block(block);
}

static PyObject *array_close(PyObject *self, PyObject *unused) {
  (void)unused;
  ndb_array *block = ((ArrayObject *)self)->block;
  ((ArrayObject *)self)->block = NULL;
  release_block(block);
  if (block && array_observer && array_observer(self, false) < 0) return NULL;
  Py_RETURN_NONE;
}

static PyObject *array_enter(PyObject *self, PyObject *unused) {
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
#define READER(name, Extra, expression)                 \
  static PyObject *name(PyObject *self, Extra unused) { \
    (void)unused;                                       \
    ndb_array *block = hold_block(self);                \
    if (!block) return NULL;                            \
    PyObject *result = (expression);                    \
    release_block(block);                               \
    return result;                                      \
  }

READER(get_shape, void *, tuple_of(block->tensor.shape, block->tensor.ndim))
READER(get_strides, void *, tuple_of(block->tensor.strides, block->tensor.ndim))
READER(get_ndim, void *, PyLong_FromLong(block->tensor.ndim))
READER(get_dtype, void *, dtype_name(block->tensor.dtype))
READER(get_device, void *, device_name(block->tensor.device))
READER(get_nbytes, void *, PyLong_FromLongLong(ndb_block_num_bytes(block)))
READER(get_readonly, void *, PyBool_FromLong(block->flags &NDB_FLAG_READ_ONLY))
READER(get_padded, void *, PyBool_FromLong(block->flags &NDB_FLAG_SUB_BYTE_PADDED))
READER(array_data_ptr, PyObject *,
       PyLong_FromSize_t((uintptr_t)block->tensor.data + block->tensor.byte_offset))
READER(array_is_contiguous, PyObject *, PyBool_FromLong(ndb_is_contiguous(&block->tensor, false)))

static PyObject *get_closed(PyObject *self, void *unused) {
  (void)unused;
  return PyBool_FromLong(!((ArrayObject *)self)->block);
}

static PyObject *array_stride(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                              PyObject *kwnames) {
  static const signature signature = {"stride", 0, 1, 1, {&names.dim}};
  PyObject *dim = NULL;
  if (parse_arguments(&signature, args, nargs, kwnames, &dim) < 0) return NULL;
  if (!given(dim)) return get_strides(self, NULL);
  Py_ssize_t axis = PyNumber_AsSsize_t(dim, PyExc_IndexError);
  ndb_array *block = axis == -1 && PyErr_Occurred() ? NULL : peek_block(self);
  if (!block) return NULL;
  int ndim = block->tensor.ndim;
  if (axis < -ndim || axis >= ndim)
    return PyErr_Format(PyExc_IndexError, "dim %zd is out of range for %d axes", axis, ndim);
  return PyLong_FromLongLong(block->tensor.strides[axis < 0 ? axis + ndim : axis]);
}

static Py_ssize_t array_length(PyObject *self) {
  ndb_array *block = peek_block(self);
  if (block && block->tensor.ndim > 0) return block->tensor.shape[0];
  if (block) PyErr_SetString(PyExc_TypeError, "a 0-d array has no length");
  return -1;
}

/* Arrays compare by identity. Against a number, that would quietly be false. */
static PyObject *array_compare(PyObject *self, PyObject *other, int operation) {
  (void)self, (void)operation;
  if (!PyLong_Check(other) && !PyFloat_Check(other) && !PyComplex_Check(other))
    return Py_NewRef(Py_NotImplemented);
  PyErr_SetString(PyExc_TypeError,
                  "an Array does not compare its elements: use .numpy(), float() or int()");
  return NULL;
}

static Py_hash_t array_hash(PyObject *self) { return (uintptr_t)self / sizeof(PyObject); }

static PyGetSetDef attributes[] = {
    {"shape", get_shape, NULL, "The length of each axis.", NULL},
    {"ndim", get_ndim, NULL, "The number of axes.", NULL},
    {"dtype", get_dtype, NULL, "The name of the element type, such as 'float32'.", NULL},
    {"device", get_device, NULL, "The name of the device, such as 'cpu' or 'cuda:0'.", NULL},
    {"nbytes", get_nbytes, NULL, "The size of the elements when stored without gaps.", NULL},
    {"readonly", get_readonly, NULL, "Whether writing is refused.", NULL},
    {"closed", get_closed, NULL, "Whether the array has been closed.", NULL},
    {"_padded", get_padded, NULL, "Whether sub-byte elements take a byte each.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"__dlpack__", FASTCALL(array_dlpack), FASTCALL_KEYWORDS,
     "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n"
     "Export a DLPack capsule.\n\n"
     "With copy=None, a layout that would crash or mislead a consumer is exported as\n"
     "a copy; with copy=False it raises BufferError."},
    {"__dlpack_device__", array_dlpack_device, METH_NOARGS,
     "__dlpack_device__($self, /)\n--\n\nReturn DLPack's device type and ordinal."},
    {"to_dlpack", FASTCALL(array_to_dlpack), FASTCALL_KEYWORDS,
     "to_dlpack($self, /, versioned=False)\n--\n\n"
     "Return a raw capsule, for torch.utils.dlpack.from_dlpack and its like."},
    {"torch", array_torch, METH_NOARGS,
     "torch($self, /)\n--\n\n"
     "Return a torch tensor over the same memory.\n\n"
     "It is a copy if the array is read-only, which torch would ignore, or has a\n"
     "layout that torch cannot hold."},
    {"data_ptr", array_data_ptr, METH_NOARGS,
     "data_ptr($self, /)\n--\n\nReturn the address of the first element."},
    {"stride", FASTCALL(array_stride), FASTCALL_KEYWORDS,
     "stride($self, /, dim=None)\n--\n\nReturn the step along each axis, or one, in elements."},
    {"is_contiguous", array_is_contiguous, METH_NOARGS,
     "is_contiguous($self, /)\n--\n\nReturn whether the elements are row-major with no gaps."},
    {"view", FASTCALL(array_view), FASTCALL_KEYWORDS,
     "view($self, /, shape, dtype=None, byte_offset=0)\n--\n\n"
     "Read the bytes of a contiguous array as another shape and dtype, without a copy.\n\n"
     "The view starts at byte_offset and may end early, so every length must be given.\n"
     "For what torch calls view, use reshape."},
    {"reshape", FASTCALL(array_reshape), FASTCALL_KEYWORDS,
     "reshape($self, /, shape, *more)\n--\n\n"
     "Return a view with another shape, in which one length may be -1.\n\n"
     "Never copies: where the strides would force that, it raises ValueError."},
    {"transpose", array_transpose, METH_VARARGS,
     "transpose($self, /, *axes)\n--\n\n"
     "Return a view with the axes in this order, or reversed, as in NumPy.\n\n"
     "Unlike torch's transpose it takes every axis, as permute does."},
    {"contiguous", array_contiguous, METH_NOARGS,
     "contiguous($self, /)\n--\n\nReturn a view if the array is contiguous, otherwise a copy."},
    {"astype", FASTCALL(array_astype), FASTCALL_KEYWORDS,
     "astype($self, /, dtype)\n--\n\nReturn a writable, contiguous copy, converted to dtype.\n\n"
     "The dtype is a name such as 'float16', or that of NumPy, torch, JAX or pyarrow."},
    {"to", FASTCALL(array_to), FASTCALL_KEYWORDS,
     "to($self, /, device)\n--\n\nReturn a view if the array is on device, otherwise a copy.\n\n"
     "The device is a name such as 'cuda:0', a torch or JAX device, or DLPack's pair."},
    {"close", array_close, METH_NOARGS,
     "close($self, /)\n--\n\n"
     "Drop this array's reference now. Its views and exports stay valid.\n\n"
     "Closing it again does nothing."},
    {"__enter__", array_enter, METH_NOARGS, "__enter__($self, /)\n--\n\nReturn the array."},
    {"__exit__", array_close, METH_VARARGS, "__exit__($self, /, *error)\n--\n\nClose the array."},
    {0},
};

static PyMemberDef members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(ArrayObject, weakrefs), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc,
     "A tensor that any DLPack library can share without a copy.\n\n"
     "Make one with empty, zeros, full, from_dlpack or asarray. Its memory is freed\n"
     "when the last array, view and export of it has gone.\n\n"
     "Integers, slices, None and ... index it as in NumPy, and give views. It has no\n"
     "arithmetic: compute with numpy() or torch(), and write with ndbridge.copy.\n"
     "Any thread may use it. Once it is closed, using it raises ValueError."},
    {Py_tp_dealloc, array_dealloc},
    {Py_tp_repr, array_repr},
    {Py_tp_getset, attributes},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {Py_tp_richcompare, array_compare},
    {Py_tp_hash, array_hash},
    {Py_mp_length, array_length},
    {Py_mp_subscript, array_subscript},
    {Py_bf_getbuffer, array_getbuffer},
    {Py_bf_releasebuffer, array_releasebuffer},
    {0},
};

int init_array(PyObject *module) {
  static PyType_Spec spec = {"ndbridge.Array", sizeof(ArrayObject), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  array_type = (PyTypeObject *)PyType_FromSpec(&spec);
  return array_type ? PyModule_AddType(module, array_type) : -1;
}
