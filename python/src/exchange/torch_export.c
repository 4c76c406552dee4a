/* Array.torch. */
#include "exchange/gpu.h"

/* On the CPU, an older torch without a table takes a legacy capsule. */
static PyObject *hand_over_quickly(ndb_array *block, const exchange_table *table) {
  export_request request = {.versioned = table != NULL,
                            .ignores_read_only = true,
                            .unordered = true,
                            .device = block->tensor.device};
  if (!table) {
    PyObject *capsule = export_capsule(block, &request);
    PyObject *tensor = capsule ? CALL_PYTHON("torch", "from_dlpack", capsule) : NULL;
    Py_XDECREF(capsule);
    return tensor;
  }
  ndb_versioned *managed = export_block(block, &request);
  if (!managed) return NULL;
  if (request.device.type != NDB_CPU && order_for_table(managed->manager_ctx, table) < 0) {
    discard_export((ndb_managed){managed, true});
    return NULL;
  }
  return hand_to_table(managed, table);
}

/* A torch tensor over a borrowed block, or over a copy where torch cannot share it safely. */
static PyObject *hand_over(ndb_array *block) {
  /* torch.from_dlpack starts torch's CUDA side, and the table does not. */
  static bool cuda_started;
  const exchange_table *table = torch_table_for(NULL);
  int32_t device = block->tensor.device.type;
  if (device == NDB_CPU || (device == NDB_CUDA && table && cuda_started)) {
    PyObject *tensor = hand_over_quickly(block, table);
    if (tensor) return tensor;
    /* On a GPU, a BufferError may be the driver's. */
    bool refused = PyErr_ExceptionMatches(PyExc_RuntimeError) ||
                   (device == NDB_CPU && PyErr_ExceptionMatches(PyExc_BufferError));
    if (!refused) return NULL;
    PyErr_Clear(); /* The slow path words the refusal. */
  }
  ndb_block_retain(block);
  PyObject *array = wrap_block(block);
  PyObject *tensor = array ? CALL_PYTHON("ndbridge._frameworks.torch", "from_array", array) : NULL;
  Py_XDECREF(array);
  if (tensor && device == NDB_CUDA) cuda_started = true;
  return tensor;
}

/* A block that only torch will hold, so that its release says when torch is done. torch refuses
 * pinned and managed memory, but can address them under another device's name. */
static ndb_array *alias_for_torch(ndb_array *block) {
  ndb_device device = block->tensor.device;
  if (device.type == NDB_CUDA_HOST) device = (ndb_device){NDB_CPU, 0};
  if (device.type == NDB_CUDA_MANAGED) device.type = NDB_CUDA;
  return relabel_device(block, device);
}

static PyObject *block_to_torch(ndb_array *block) {
  if (!find_torch() && (discard_result(PyImport_ImportModule("torch")) < 0 || !find_torch()))
    return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ImportError, "torch has no Tensor");
  PyObject *view = view_of_source(names.torch, block, source_of(block));
  if (view == Py_None && block->tensor.device.type == NDB_CUDA_HOST) {
    Py_DECREF(view);
    view = view_of_pinned(block);
  }
  if (view != Py_None) return view;
  Py_DECREF(view);
  ndb_array *alias = alias_for_torch(block);
  PyObject *tensor = alias ? hand_over(alias) : NULL;
  bool is_shared = tensor && __atomic_load_n(&alias->refs, __ATOMIC_RELAXED) > 1;
  if (is_shared && watch_export(tensor, alias) < 0) KEEPING_EXCEPTION(Py_CLEAR(tensor));
  release_block(alias);
  return tensor;
}

PyObject *array_torch(PyObject *self, PyObject *unused) {
  TAKE_TURN();
  (void)unused;
  ndb_array *block = hold_block(self);
  PyObject *tensor = block ? block_to_torch(block) : NULL;
  release_block(block);
  return tensor;
}
