/* array[...]: Python's basic indexing, as slices and a reshape in Go. */
#include "array/array.h"

typedef struct plan {
  ndb_slice slices[NDB_MAX_DIMS];  /* Of the axes that are not taken whole. */
  int count, axes;                 /* The slices, and the source's axes, so far. */
  int64_t shape[2 * NDB_MAX_DIMS]; /* Of the result. */
  int ndim;
  bool reshapes; /* An axis has come or gone. */
} plan;

static void add_whole_axis(plan *plan, const ndb_tensor *tensor) {
  plan->shape[plan->ndim++] = tensor->shape[plan->axes++];
}

static int add_slice(plan *plan, PyObject *slice, int64_t length) {
  Py_ssize_t start, stop, step;
  if (PySlice_Unpack(slice, &start, &stop, &step) < 0) return -1;
  Py_ssize_t count = PySlice_AdjustIndices(length, &start, &stop, step);
  if (count == 0) start = stop = 0, step = 1;
  if (count != length || step != 1)
    plan->slices[plan->count++] = (ndb_slice){plan->axes, start, stop, step};
  plan->axes++;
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
  plan->slices[plan->count++] = (ndb_slice){plan->axes++, index, index + 1, 1};
  plan->reshapes = true;
  return 0;
}

static int make_plan(plan *plan, PyObject *key, const ndb_tensor *tensor) {
  bool is_tuple = PyTuple_Check(key);
  Py_ssize_t count = is_tuple ? Py_SIZE(key) : 1, ellipses = 0, new_axes = 0;
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *item = is_tuple ? PyTuple_GetItem(key, i) : key;
    ellipses += item == Py_Ellipsis;
    new_axes += item == Py_None;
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
  plan->count = plan->axes = plan->ndim = 0;
  plan->reshapes = new_axes > 0;
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *item = is_tuple ? PyTuple_GetItem(key, i) : key;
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

PyObject *array_subscript(PyObject *self, PyObject *key) {
  TAKE_TURN();
  ndb_array *block = hold_block(self), *view = NULL;
  plan plan;
  if (block && make_plan(&plan, key, &block->tensor) == 0) {
    if (plan.count == 0 && !plan.reshapes) return wrap_block(block);
    CALL_GO(ndb_array_select, block, plan.slices, plan.count, plan.shape,
            plan.reshapes ? plan.ndim : -1, &view);
  }
  return wrap_derived(block, view);
}
