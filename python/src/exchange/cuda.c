/* The C half of _cuda.py and cuda.py. */
#include "exchange/gpu.h"

/* ---- __cuda_array_interface__ ---- */

static PyObject *lend(PyObject *module, PyObject *array) {
  TAKE_TURN();
  (void)module;
  if (Py_TYPE(array) != array_type) return raise_wrong_type("want an ndbridge.Array", array);
  ndb_array *block = hold_block(array);
  ndb_cuda_fence *fence;
  PyObject *stream = NULL;
  if (block && find_fence(block, &fence) == 0) {
    int device = block->tensor.device.id;
    if (!fence)
      stream = Py_NewRef(Py_None);
    else if (order_for_interface(fence, device) == 0)
      stream = own_stream_number(device);
  }
  release_block(block);
  return stream;
}

static int find_device(CUdeviceptr address, ndb_device *out) {
  int type = 0, managed = 0, ordinal = 0;
  CUpointer_attribute which[] = {NDB_CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 NDB_CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 NDB_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void *values[] = {&type, &managed, &ordinal};
  if (check_cuda(ndb_cuPointerGetAttributes(0, 3, which, values, address)) < 0) return -1;
  if (type == 0) {
    PyErr_Format(PyExc_BufferError, "data is not CUDA memory: %p", (void *)(uintptr_t)address);
    return -1;
  }
  if (type == NDB_CU_MEMORYTYPE_HOST && !managed)
    *out = (ndb_device){NDB_CUDA_HOST, ordinal};
  else
    *out = (ndb_device){managed ? NDB_CUDA_MANAGED : NDB_CUDA, ordinal};
  return 0;
}

typedef struct adopted {
  ndb_versioned managed;
  int64_t shape[NDB_MAX_DIMS], strides[NDB_MAX_DIMS];
} adopted;

/* release.c runs it on a Python thread, which may not hold the GIL. */
static void drop_owner(ndb_versioned *managed) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_DECREF((PyObject *)managed->manager_ctx);
  PyGILState_Release(gil);
  free(managed);
}

static int describe(adopted *a, PyObject *address, PyObject *dtype, PyObject *shape,
                    PyObject *strides) {
  ndb_tensor *t = &a->managed.tensor;
  *t = (ndb_tensor){.data = PyLong_AsVoidPtr(address), .device = {NDB_CUDA, 0}, .shape = a->shape};
  if (PyErr_Occurred() || parse_dtype(dtype, &t->dtype) < 0 ||
      (t->ndim = parse_dims(shape, a->shape)) < 0)
    return -1;
  if (strides != Py_None && parse_dims(strides, t->strides = a->strides) < 0) return -1;
  return t->data ? find_device((uintptr_t)t->data, &t->device) : 0;
}

static PyObject *adopt(PyObject *module, PyObject *args) {
  TAKE_TURN();
  (void)module;
  PyObject *owner, *address, *dtype, *shape, *strides;
  int read_only;
  unsigned long long stream;
  if (!PyArg_ParseTuple(args, "OOpOOOK", &owner, &address, &read_only, &dtype, &shape, &strides,
                        &stream))
    return NULL;
  adopted *a = calloc(1, sizeof *a);
  if (!a) return PyErr_NoMemory();
  if (describe(a, address, dtype, shape, strides) < 0) {
    free(a);
    return NULL;
  }
  a->managed = (ndb_versioned){NDB_DLPACK_MAJOR,
                               NDB_DLPACK_MINOR,
                               Py_NewRef(owner),
                               drop_owner,
                               read_only ? NDB_FLAG_READ_ONLY : 0,
                               a->managed.tensor};
  ndb_array *block = import_managed((ndb_managed){a, true});
  return wrap_block(block && stream ? order_import_from(block, stream) : block);
}

/* ---- Another name for the device ---- */

static PyObject *relabel(PyObject *module, PyObject *args) {
  TAKE_TURN();
  (void)module;
  PyObject *array;
  ndb_device device;
  if (!PyArg_ParseTuple(args, "O!(ii)", array_type, &array, &device.type, &device.id)) return NULL;
  ndb_array *block = hold_block(array);
  ndb_array *alias = block ? relabel_device(block, device) : NULL;
  release_block(block);
  return wrap_block(alias);
}

/* ---- A tensor that another library has worked on for us ---- */

static PyObject *hand_back(PyObject *module, PyObject *args) {
  TAKE_TURN();
  (void)module;
  PyObject *producer, *array;
  unsigned long long stream;
  if (!PyArg_ParseTuple(args, "OO!K", &producer, array_type, &array, &stream)) return NULL;
  ndb_array *block = hold_block(array);
  if (!block || !(block = order_import_from(block, stream))) return NULL;
  ndb_cuda_fence *fence = ndb_block_fence(block);
  if (fence) __atomic_store_n(&fence->busy, 1, __ATOMIC_RELAXED);
  int status = order_hand_back(producer, block);
  release_block(block);
  return status < 0 ? NULL : Py_NewRef(Py_None);
}

PyMethodDef cuda_functions[] = {
    {"_cuda_hand_back", hand_back, METH_VARARGS,
     "_cuda_hand_back(producer, array, stream, /)\n--\n\n"
     "Put a stream's work before the later work on an array, and on the tensor that it shares."},
    {"_cuda_lend", lend, METH_O,
     "_cuda_lend(array, /)\n--\n\nReturn a stream on which the array's address may be used."},
    {"_cuda_adopt", adopt, METH_VARARGS,
     "_cuda_adopt(owner, address, readonly, dtype, shape, strides, stream, /)\n--\n\n"
     "Return an Array over memory that owner keeps alive. Stream 0 means no work."},
    {"_cuda_relabel", relabel, METH_VARARGS,
     "_cuda_relabel(array, device, /)\n--\n\nRename the device of pinned or managed memory."},
    {0},
};
