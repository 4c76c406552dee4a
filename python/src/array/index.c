/* array[...]: Python's basic indexing, as slices and a reshape in Go. */
#include "array/array.h"

typedef struct range {
  Py_ssize_t start, stop, step;
} range;

typedef struct plan {
  range ranges[NDB_MAX_DIMS]; /* One for each axis of the source. */
  int axes;
  int64_t shape[2 * NDB_MAX_DIMS]; /* Of the result. */
  int ndim;
} plan;

static void add_whole_axis(plan *plan, const ndb_tensor *tensor) {
  int64_t length = tensor->shape[plan->axes];
  plan->ranges[plan->axes++] = (range){0, length, 1};
  plan->shape[plan->ndim++] = length;
}

static int add_slice(plan *plan, PyObject *slice, int64_t length) {
  range r;
  if (PySlice_Unpack(slice, &r.start, &r.stop, &r.step) < 0) return -1;
  Py_ssize_t count = PySlice_AdjustIndices(length, &r.start, &r.stop, r.step);
  plan->ranges[plan->axes++] = count > 0 ? r : (range){0, 0, 1};
  plan->shape[plan->ndim++] = count;
  return 0;
}

static int check_integer(PyObject *item) {
  if (PyBool_Check(item) || !PyIndex_Check(item)) {
    raise_wrong_type("want an integer, a slice, None or ... as an index", item);
    return -1;
  }
  if (!PyType_GetSlot(Py_TYPE(item), Py_mp_length)) return 0;
  return discard_result(CALL_PYTHON("ndbridge._array.elements", "check_tensor_index", item));
}

static int add_integer(plan *plan, PyObject *item, int64_t length) {
  if (!PyLong_CheckExact(item) && check_integer(item) < 0) return -1;
  Py_ssize_t index = PyNumber_AsSsize_t(item, PyExc_IndexError);
  if (index == -1 && PyErr_Occurred()) return -1;
  if (index < -length || index >= length) {
    PyErr_Format(PyExc_IndexError, "index %zd is out of range for axis %d of length %zd", index,
                 plan->axes, (Py_ssize_t)length);
    return -1;
  }
  if (index < 0) index += length;
  plan->ranges[plan->axes++] = (range){index, index + 1, 1};
  return 0;
}

static int make_plan(plan *plan, PyObject *items, const ndb_tensor *tensor) {
  Py_ssize_t count = Py_SIZE(items), ellipses = 0, new_axes = 0;
  for (Py_ssize_t i = 0; i < count; i++) {
    ellipses += PyTuple_GetItem(items, i) == Py_Ellipsis;
    new_axes += PyTuple_GetItem(items, i) == Py_None;
  }
  Py_ssize_t unnamed = tensor->ndim - (count - ellipses - new_axes);
  if (ellipses > 1) {
    PyErr_SetString(PyExc_IndexError, "an index can have only one ...");
    return -1;
  }
  if (unnamed < 0 || new_axes > NDB_MAX_DIMS) {
    PyErr_Format(PyExc_IndexError, "too many indices for an array with %d axes", tensor->ndim);
    return -1;
  }
  plan->axes = plan->ndim = 0;
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *item = PyTuple_GetItem(items, i);
    if (item == Py_None) {
      plan->shape[plan->ndim++] = 1;
    } else if (item == Py_Ellipsis) {
      for (; unnamed > 0; unnamed--) add_whole_axis(plan, tensor);
    } else if ((PySlice_Check(item) ? add_slice : add_integer)(plan, item,
                                                               tensor->shape[plan->axes]) < 0) {
      return -1;
    }
  }
  for (; unnamed > 0; unnamed--) add_whole_axis(plan, tensor);
  return 0;
}

/* Replaces *block by a view of it, or by NULL. */
static void advance(ndb_array **block, ndb_array *view) {
  inherit_flags(view, *block);
  release_block(*block);
  *block = view;
}

PyObject *array_subscript(PyObject *self, PyObject *key) {
  TAKE_TURN();
  PyObject *items = PyTuple_Check(key) ? Py_NewRef(key) : PyTuple_Pack(1, key);
  ndb_array *block = items ? hold_block(self) : NULL;
  plan plan;
  if (block && make_plan(&plan, items, &block->tensor) < 0) advance(&block, NULL);
  Py_XDECREF(items);
  for (int axis = 0; block && axis < plan.axes; axis++) {
    range r = plan.ranges[axis];
    if (r.start == 0 && r.step == 1 && r.stop == block->tensor.shape[axis]) continue;
    ndb_array *view = NULL;
    CALL_GO(ndb_array_slice, block, axis, r.start, r.stop, r.step, &view);
    advance(&block, view);
  }
  if (block && (plan.ndim != plan.axes ||
                memcmp(plan.shape, block->tensor.shape, plan.ndim * sizeof *plan.shape) != 0)) {
    ndb_array *view = NULL;
    CALL_GO(ndb_array_reshape, block, plan.shape, plan.ndim, &view);
    advance(&block, view);
  }
  return wrap_block(block);
}
