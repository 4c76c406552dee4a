/* The Array type: every attribute and method that it has is listed here. */
#include "array_type.h"

/* Python.h comes first. */
#include <structmember.h>

/* ---- Methods whose work is written in Python ---- */

static PyObject *array_iter(PyObject *self) {
  TAKE_TURN();
  return CALL_PYTHON("ndbridge._array.elements", "iterate", self);
}

#define FRAMEWORK_METHOD(name, framework)                                      \
  static PyObject *name(PyObject *self, PyObject *unused) {                    \
    TAKE_TURN();                                                               \
    (void)unused;                                                              \
    PyObject *view = view_of_own_source(self, framework);                      \
    if (view != Py_None) return view;                                          \
    Py_DECREF(view);                                                           \
    return CALL_PYTHON("ndbridge._frameworks." framework, "from_array", self); \
  }

static PyObject *view_of_own_source(PyObject *self, const char *framework) {
  PyObject *name = PyUnicode_FromString(framework);
  ndb_array *block = name ? hold_block(self) : NULL;
  PyObject *view = block ? view_of_source(name, block, source_of(block)) : NULL;
  release_block(block);
  Py_XDECREF(name);
  return view;
}

FRAMEWORK_METHOD(array_jax, "jax")
FRAMEWORK_METHOD(array_cupy, "cupy")

static PyObject *array_reduce(PyObject *self, PyObject *protocol) {
  TAKE_TURN();
  return CALL_PYTHON("ndbridge._pickle", "reduce", self, protocol);
}

static PyObject *array_cuda_interface(PyObject *self, void *unused) {
  TAKE_TURN();
  (void)unused;
  return CALL_PYTHON("ndbridge._frameworks._cuda", "interface_of", self);
}

static PyObject *array_as_numpy(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                PyObject *kwnames) {
  TAKE_TURN();
  static const signature signature = {"__array__", 0, 2, 2, {&names.dtype, &names.copy}};
  PyObject *values[2] = {0};
  if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) return NULL;
  return CALL_PYTHON("ndbridge._frameworks.numpy", "convert", self, values[0] ? values[0] : Py_None,
                     values[1] ? values[1] : Py_None);
}

/* ---- The type ---- */

static PyGetSetDef attributes[] = {
    {"shape", array_shape, NULL, "The length of each axis.", NULL},
    {"ndim", array_ndim, NULL, "The number of axes.", NULL},
    {"dtype", array_dtype, NULL, "The name of the element type, such as 'float32'.", NULL},
    {"device", array_device, NULL, "The name of the device, such as 'cpu' or 'cuda:0'.", NULL},
    {"nbytes", array_nbytes, NULL, "The size of the elements when stored without gaps.", NULL},
    {"readonly", array_readonly, NULL, "Whether writing is refused.", NULL},
    {"closed", array_closed, NULL, "Whether the array has been closed.", NULL},
    {"_padded", array_padded, NULL, "Whether sub-byte elements take a byte each.", NULL},
    {"__cuda_array_interface__", array_cuda_interface, NULL,
     "Version 3, for device and managed memory. The address is valid until close().", NULL},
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
    {"numpy", array_numpy, METH_NOARGS,
     "numpy(self)\n--\n\n"
     "Return a NumPy array over the same memory, read-only if this one is.\n\n"
     "Types such as bfloat16 need ml_dtypes. It stores one sub-byte element per byte,\n"
     "so packed elements are copied."},
    {"jax", array_jax, METH_NOARGS,
     "jax(self)\n--\n\n"
     "Return a JAX array, over the same memory if it is writable and 64-byte aligned.\n\n"
     "JAX takes arrays to be immutable: do not write to this one afterwards. Unless\n"
     "jax_enable_x64 is set, it narrows 64-bit types, in a copy. A value that would\n"
     "not fit raises OverflowError."},
    {"cupy", array_cupy, METH_NOARGS,
     "cupy(self)\n--\n\n"
     "Return a CuPy array over the same memory, or a copy if this one is read-only."},
    {"__array__", FASTCALL(array_as_numpy), FASTCALL_KEYWORDS,
     "__array__($self, /, dtype=None, copy=None)\n--\n\n"
     "Serve numpy.asarray where the buffer protocol cannot, or say why not."},
    {"__jax_array__", array_jax, METH_NOARGS,
     "__jax_array__($self, /)\n--\n\nServe jax.numpy, which cannot read a dtype that is a string."},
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
    {"__complex__", array_complex, METH_NOARGS,
     "__complex__($self, /)\n--\n\nReturn the element of a 0-d array."},
    {"__reduce_ex__", array_reduce, METH_O,
     "__reduce_ex__($self, protocol, /)\n--\n\n"
     "Pickle the elements; under protocol 5 out of band, with no copy unless they have gaps."},
    {"__copy__", array_copy, METH_NOARGS,
     "__copy__($self, /)\n--\n\nReturn a writable, contiguous copy on the same device."},
    {"__deepcopy__", array_copy, METH_O,
     "__deepcopy__($self, memo, /)\n--\n\nReturn a writable, contiguous copy on the same device."},
    {"__sizeof__", array_sizeof, METH_NOARGS,
     "__sizeof__($self, /)\n--\n\n"
     "Count the elements too: Dask decides by this what to move and what to spill."},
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
    {Py_tp_iter, array_iter},
    /* Without these, int() and float() would parse the array's bytes as text. */
    {Py_nb_int, array_int},
    {Py_nb_float, array_float},
    {Py_nb_bool, array_bool},
    {Py_mp_length, array_length},
    {Py_mp_subscript, array_subscript},
    {Py_bf_getbuffer, array_getbuffer},
    {Py_bf_releasebuffer, array_releasebuffer},
    {0},
};

int init_array_type(PyObject *module) {
  static PyType_Spec spec = {"ndbridge.Array", sizeof(ArrayObject), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  if (!(array_type = (PyTypeObject *)PyType_FromSpec(&spec))) return -1;
  PyObject *table = own_table_capsule(); /* A type's spec has no room for such an attribute. */
  int status =
      table ? PyObject_SetAttr((PyObject *)array_type, names.__dlpack_c_exchange_api__, table) : -1;
  Py_XDECREF(table);
  if (status < 0) return -1;
  return PyModule_AddType(module, array_type);
}
