/* Array methods whose work Go does. */
#include "array/array.h"

ndb_array *inherit_flags(ndb_array *view, const ndb_array *parent) {
  /* The block is new, so nobody else can be reading its flags. */
  if (view && view->flags & NDB_FLAG_READ_ONLY) view->flags |= parent->flags & NDB_FLAG_FROM_LEGACY;
  return view;
}

bool is_quick_work(const ndb_tensor *tensor) {
  double count = 1; /* The shape may not have been validated. */
  for (int axis = 0; axis < tensor->ndim; axis++) count *= tensor->shape[axis];
  return tensor->device.type == NDB_CPU && count <= 16384;
}

PyThreadState *begin_go_over(const ndb_tensor *tensor) {
  if (!is_quick_work(tensor)) return begin_go_unlocked();
  signals_check(); /* The memory may fault, if it is a mapped file's. */
  begin_go();
  return NULL;
}

ndb_array *copy_block(ndb_array *block, ndb_device device) {
  ndb_array *copy = NULL;
  if (same_device(device, block->tensor.device))
    CALL_GO_OVER(&block->tensor, ndb_array_astype, block, block->tensor.dtype, &copy);
  else
    CALL_GO_UNLOCKED(ndb_array_to, block, device, &copy);
  return copy;
}

PyObject *wrap_derived(ndb_array *parent, ndb_array *derived) {
  inherit_flags(derived, parent);
  release_block(parent);
  return wrap_block(derived);
}

PyObject *array_view(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames) {
  TAKE_TURN();
  static const signature signature = {
      "view", 1, 3, 3, {&names.shape, &names.dtype, &names.byte_offset}};
  PyObject *values[3] = {0};
  if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) return NULL;
  int64_t shape[NDB_MAX_DIMS];
  int ndim = parse_dims(values[0], shape);
  if (ndim < 0) return NULL;
  int64_t offset = values[2] ? PyNumber_AsSsize_t(values[2], PyExc_ValueError) : 0;
  if (offset == -1 && PyErr_Occurred()) return NULL;
  ndb_array *block = hold_block(self), *view = NULL;
  if (!block) return NULL;
  ndb_dtype dtype = block->tensor.dtype;
  if (parse_dtype(values[1], &dtype) == 0)
    CALL_GO(ndb_array_view, block, shape, ndim, dtype, offset, &view);
  return wrap_derived(block, view);
}

PyObject *array_reshape(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                        PyObject *kwnames) {
  TAKE_TURN();
  static const signature signature = {"reshape", 1, 1, 1, {&names.shape}};
  PyObject *lengths = NULL;
  if (nargs > 1 && !kwnames) {
    if (!(lengths = PyTuple_New(nargs))) return NULL;
    for (Py_ssize_t i = 0; i < nargs; i++) PyTuple_SetItem(lengths, i, Py_NewRef(args[i]));
  } else {
    if (parse_arguments(&signature, args, nargs, kwnames, &lengths) < 0) return NULL;
    Py_INCREF(lengths);
  }
  int64_t shape[NDB_MAX_DIMS];
  int ndim = parse_dims(lengths, shape);
  Py_DECREF(lengths);
  ndb_array *block = ndim < 0 ? NULL : hold_block(self), *view = NULL;
  if (block) CALL_GO(ndb_array_reshape, block, shape, ndim, &view);
  return wrap_derived(block, view);
}

PyObject *array_transpose(PyObject *self, PyObject *args) {
  TAKE_TURN();
  PyObject *order = Py_SIZE(args) == 1 ? PyTuple_GetItem(args, 0) : args;
  int64_t axes[NDB_MAX_DIMS];
  int count = order == Py_None ? 0 : parse_dims(order, axes);
  ndb_array *block = count < 0 ? NULL : hold_block(self), *view = NULL;
  if (block) CALL_GO(ndb_array_transpose, block, axes, count, &view);
  return wrap_derived(block, view);
}

PyObject *array_astype(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames) {
  TAKE_TURN();
  static const signature signature = {"astype", 1, 1, 1, {&names.dtype}};
  PyObject *value = NULL;
  if (parse_arguments(&signature, args, nargs, kwnames, &value) < 0) return NULL;
  ndb_array *block = hold_block(self), *copy = NULL;
  if (!block) return NULL;
  ndb_dtype dtype = block->tensor.dtype;
  if (parse_dtype(value, &dtype) == 0)
    CALL_GO_OVER(&block->tensor, ndb_array_astype, block, dtype, &copy);
  return wrap_derived(block, copy);
}

PyObject *array_to(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames) {
  TAKE_TURN();
  static const signature signature = {"to", 1, 1, 1, {&names.device}};
  PyObject *value = NULL;
  if (parse_arguments(&signature, args, nargs, kwnames, &value) < 0) return NULL;
  ndb_array *block = hold_block(self);
  if (!block) return NULL;
  ndb_device device = block->tensor.device;
  if (parse_device(value, &device) < 0) return wrap_derived(block, NULL);
  if (same_device(device, block->tensor.device)) return wrap_block(block);
  return wrap_derived(block, copy_block(block, device));
}

PyObject *array_contiguous(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  ndb_array *block = hold_block(self);
  if (!block || ndb_is_contiguous(&block->tensor, false)) return wrap_block(block);
  return wrap_derived(block, copy_block(block, block->tensor.device));
}

PyObject *array_copy(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  ndb_array *block = hold_block(self);
  return block ? wrap_derived(block, copy_block(block, block->tensor.device)) : NULL;
}

PyObject *array_repr(PyObject *self) {
  TAKE_TURN();
  if (!((ArrayObject *)self)->block) return PyUnicode_FromString("<ndbridge.Array (closed)>");
  ndb_array *block = hold_block(self);
  char *text = NULL;
  int status = CALL_GO(ndb_array_string, block, &text);
  release_block(block);
  PyObject *repr = status < 0 ? NULL : PyUnicode_FromFormat("<ndbridge.Array %s>", text);
  free(text);
  return repr;
}
