/* The functions that take another library's tensors: from_dlpack, asarray and copy. */
#include "exchange/exchange.h"

static PyObject *from_dlpack(PyObject *module, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames) {
  TAKE_TURN();
  (void)module;
  enum { OBJECT, DEVICE, COPY, WRITABLE };
  static const signature signature = {
      "from_dlpack", 1, 1, 4, {NULL, &names.device, &names.copy, &names.writable}};
  import_request request = {0};
  if (nargs == 1 && !kwnames) return wrap_block(import_object(args[0], &request));
  PyObject *values[4] = {0};
  ndb_device device;
  if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
      parse_device(values[DEVICE], &device) < 0 ||
      parse_choice(values[COPY], "copy", &request.copy) < 0 ||
      parse_choice(values[WRITABLE], "writable", &request.writable) < 0)
    return NULL;
  if (given(values[DEVICE])) request.device = &device;
  return wrap_block(import_object(values[OBJECT], &request));
}

static PyObject *asarray(PyObject *module, PyObject *object) {
  TAKE_TURN();
  (void)module;
  if (Py_TYPE(object) == array_type) return peek_block(object) ? Py_NewRef(object) : NULL;
  return wrap_block(import_object(object, &(import_request){.any_protocol = true}));
}

static PyObject *copy(PyObject *module, PyObject *const *args, Py_ssize_t nargs,
                      PyObject *kwnames) {
  TAKE_TURN();
  (void)module;
  static const signature signature = {"copy", 2, 2, 2, {&names.dst, &names.src}};
  PyObject *values[2] = {0};
  if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) return NULL;
  ndb_array *dst = borrow_tensor(values[0], true);
  ndb_array *src = dst ? borrow_tensor(values[1], false) : NULL;
  int status = -1;
  if (src)
    status = src->tensor.device.type == NDB_CPU ? CALL_GO_OVER(&dst->tensor, ndb_copy, dst, src)
                                                : CALL_GO_UNLOCKED(ndb_copy, dst, src);
  if (status == 0) status = note_write_to(values[0], dst);
  if (status == 0 && src->fence) status = order_hand_back(values[1], src);
  if (status == 0 && dst->fence) status = order_hand_back(values[0], dst);
  return_tensor(values[1], src);
  return_tensor(values[0], dst);
  return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *note_written(PyObject *module, PyObject *objects) {
  TAKE_TURN();
  (void)module;
  for (Py_ssize_t i = 0; i < Py_SIZE(objects); i++)
    if (note_write(PyTuple_GetItem(objects, i)) < 0) return NULL;
  Py_RETURN_NONE;
}

static PyObject *retype(PyObject *module, PyObject *args) {
  TAKE_TURN();
  (void)module;
  PyObject *array, *name;
  ndb_dtype dtype = {0};
  if (!PyArg_ParseTuple(args, "O!U", array_type, &array, &name) || parse_dtype(name, &dtype) < 0)
    return NULL;
  ndb_array *block = peek_block(array);
  if (!block) return NULL;
  if (ndb_element_bits(dtype, NDB_FLAG_SUB_BYTE_PADDED) !=
      ndb_element_bits(block->tensor.dtype, block->flags))
    return PyErr_Format(PyExc_TypeError, "%U has another width", name);
  uint64_t flags = block->flags & ~(uint64_t)NDB_FLAG_SUB_BYTE_PADDED;
  if (ndb_element_bits(dtype, 0) % 8 != 0) flags |= NDB_FLAG_SUB_BYTE_PADDED;
  return wrap_block(relabel_block(hold_block(array), dtype, flags));
}

PyMethodDef exchange_functions[] = {
    {"from_dlpack", FASTCALL(from_dlpack), FASTCALL_KEYWORDS,
     "from_dlpack(x, /, *, device=None, copy=None, writable=None)\n--\n\n"
     "Return an Array over the memory of x: a DLPack tensor or a raw capsule.\n\n"
     "copy=True always copies, and copy=False raises BufferError rather than copy.\n"
     "JAX's and TensorFlow's tensors are read-only unless writable=True, and so is a\n"
     "legacy capsule of an unknown library. writable=False makes any array read-only."},
    {"asarray", asarray, METH_O,
     "asarray(x, /)\n--\n\n"
     "Return an Array over the memory of x, or x itself if it is one.\n\n"
     "Beyond what from_dlpack takes, x may have the buffer protocol or\n"
     "__cuda_array_interface__, or be a NumPy array of an ml_dtypes type.\n"
     "It never copies, so it takes no list or number: make a NumPy array of those."},
    {"copy", FASTCALL(copy), FASTCALL_KEYWORDS,
     "copy(dst, src)\n--\n\n"
     "Write src's elements to dst, which has the same shape.\n\n"
     "They may be tensors of any library, differ in strides, dtype and device, and\n"
     "overlap. The GIL is released meanwhile."},
    {"_note_writes", note_written, METH_VARARGS,
     "_note_writes(*tensors)\n--\n\nTell autograd that these have been written to."},
    {"_retype", retype, METH_VARARGS,
     "_retype(array, dtype, /)\n--\n\nRead each element as a dtype of the same padded width."},
    {0},
};
