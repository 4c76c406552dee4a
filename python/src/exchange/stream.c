/* DLPack's stream contract, for CUDA. ndbridge cannot order work on any other device. */
#include "exchange/gpu.h"

int check_cuda(ndb_cuda_result result) {
  if (!result.code) return 0;
  char text[512];
  ndb_status status = ndb_cuda_explain(result, text, sizeof text);
  PyErr_SetString(status == NDB_ERR_OUT_OF_MEMORY ? PyExc_MemoryError : PyExc_BufferError, text);
  return -1;
}

int find_fence(ndb_array *block, ndb_cuda_fence **out) {
  *out = NULL;
  return ndb_device_is_cuda(block->tensor.device) ? check_cuda(ndb_fence_of(block, out)) : 0;
}

/* Whether work on this memory is ordered by streams, and not by the host. */
static bool has_streams(ndb_device device) {
  return device.type == NDB_CUDA || device.type == NDB_CUDA_MANAGED;
}

/* The extension's stream on a device; 0 if there is no such thing. */
static ndb_cuda_result own_stream(ndb_device device, CUstream *out) {
  ndb_cuda_device own = {0};
  ndb_cuda_result result = has_streams(device) ? ndb_cuda_open(device.id, &own) : NDB_CUDA_OK;
  *out = own.stream;
  return ndb_cuda_absent(result) ? NDB_CUDA_OK : result;
}

PyObject *own_stream_number(int device) {
  CUstream stream;
  if (check_cuda(own_stream((ndb_device){NDB_CUDA, device}, &stream)) < 0) return NULL;
  return PyLong_FromSize_t(stream);
}

/* Takes a stream's number, which may be NULL. */
static int take_stream(PyObject *number, CUstream *out) {
  *out = number ? PyLong_AsSize_t(number) : 0;
  Py_XDECREF(number);
  return PyErr_Occurred() ? -1 : 0;
}

/* The current stream of a tensor's library on a GPU; 0 if ndbridge does not know the library. */
static int stream_of_framework(PyObject *tensor, int device, CUstream *out) {
  PyObject *ordinal = PyLong_FromLong(device);
  PyObject *number =
      ordinal ? CALL_PYTHON("ndbridge._frameworks", "current_stream", tensor, ordinal) : NULL;
  Py_XDECREF(ordinal);
  return take_stream(number, out);
}

static int stream_of_table(const exchange_table *table, ndb_device device, CUstream *out) {
  void *stream = NULL;
  if (table->current_work_stream(device.type, device.id, &stream) == 0) {
    *out = (CUstream)stream;
    return 0;
  }
  if (!PyErr_Occurred()) PyErr_SetString(PyExc_BufferError, "current_work_stream failed");
  return -1;
}

int names_its_stream(PyObject *tensor) {
  if (producer_of(tensor).table) return true;
  PyObject *answer = CALL_PYTHON("ndbridge._frameworks._streams", "is_named_for", tensor);
  Py_XDECREF(answer);
  return answer ? answer == Py_True : -1;
}

int current_stream_of(PyObject *tensor, int device, CUstream *out) {
  const exchange_table *table = producer_of(tensor).table;
  int status = table ? stream_of_table(table, (ndb_device){NDB_CUDA, device}, out)
                     : stream_of_framework(tensor, device, out);
  if (!*out) *out = NDB_CU_STREAM_LEGACY;
  return status;
}

void drop_idle_fence(ndb_array *block) {
  ndb_array *root = ndb_block_root(block);
  ndb_cuda_fence *fence = ndb_block_fence(root);
  if (!fence || root->release != release_python_import || root->refs > 1 || block->refs > 1 ||
      fence->pending >= 0 || fence->following >= 0)
    return;
  root->fence = block->fence = NULL;
  fence->base.release(&fence->base);
}

int begin_import(PyObject *tensor, ndb_device device, bool is_unordered, import_order *out) {
  *out = (import_order){0};
  CUstream own, theirs;
  if (check_cuda(own_stream(device, &own)) < 0) return -1;
  if (!own) return 0;
  out->can_copy = true;
  if (is_unordered && device.type == NDB_CUDA) {
    out->stream = (CUstream)-1;
    if (!is_torch_tensor(tensor)) return 0;
  } else {
    /* NumPy 2.4 refuses any stream, and may hold managed memory. */
    if (device.type == NDB_CUDA) out->stream = own;
    /* A producer that is capturing would draw our stream into its graph. */
    if (stream_of_framework(tensor, device.id, &theirs) < 0 ||
        (theirs && check_cuda(ndb_cuda_check_stream(device.id, theirs)) < 0))
      return -1;
  }
  /* CuPy 14.2 records its event on the current GPU, and torch 2.16 exports from no other. */
  return check_cuda(ndb_cuda_enter(device.id, &out->entered));
}

void end_import(import_order *order) { ndb_cuda_leave(order->entered); }

static ndb_array *keep_if(int status, ndb_array *block) {
  if (status == 0) return block;
  release_block(block);
  return NULL;
}

ndb_array *order_import_from(ndb_array *block, CUstream stream) {
  ndb_cuda_fence *fence;
  int status = find_fence(block, &fence);
  if (fence) status = check_cuda(ndb_fence_record(fence, block->tensor.device.id, stream));
  return keep_if(status, block);
}

ndb_array *order_capsule(ndb_array *block) {
  if (!block || !has_streams(block->tensor.device)) return block;
  return order_import_from(block, NDB_CU_STREAM_LEGACY);
}

ndb_array *order_import(ndb_array *block, const exchange_table *table) {
  ndb_device device = block->tensor.device;
  ndb_cuda_fence *fence;
  CUstream stream = NDB_CU_STREAM_LEGACY;
  int status = find_fence(block, &fence);
  if (!fence || !has_streams(device)) return keep_if(status, block);
  if (table)
    status = stream_of_table(table, device, &stream);
  else if (device.type == NDB_CUDA)
    status = check_cuda(own_stream(device, &stream));
  return status == 0 ? order_import_from(block, stream) : keep_if(status, block);
}

int wait_on_host(ndb_cuda_fence *fence, ndb_device memory) {
  PyThreadState *state = PyEval_SaveThread();
  ndb_cuda_result result = ndb_fence_synchronize(fence, memory);
  PyEval_RestoreThread(state);
  return check_cuda(result);
}

int order_for_host(ndb_array *block) {
  ndb_cuda_fence *fence = ndb_block_fence(block);
  if (!fence) return 0;
  /* Whoever gets a host address may queue GPU work on it: pinned memory is there for that. */
  __atomic_store_n(&fence->base.exported, 1, __ATOMIC_RELAXED);
  return wait_on_host(fence, block->tensor.device);
}

/* Whether consumers are not told the memory's GPU, so that their streams may be another's. */
static bool hides_gpu(ndb_device device) { return ndb_exported_device(device).id != device.id; }

/* Tells the memory's owner of a consumer's stream, if that will never be destroyed. The owner waits
 * for the legacy stream in any case. */
static int name_stream(ndb_cuda_fence *fence, int device, CUstream stream) {
  static CUstream lasting[64]; /* Recent answers. */
  CUstream *known = &lasting[stream / 16 % 64];
  if (stream <= NDB_CU_STREAM_PER_THREAD) return 0;
  if (*known != stream) {
    PyObject *which = Py_BuildValue("iK", device, (unsigned long long)stream);
    PyObject *lasts =
        which ? CALL_PYTHON("ndbridge._frameworks._streams", "keep_alive", which) : NULL;
    Py_XDECREF(which);
    if (lasts != Py_True) return discard_result(lasts);
    Py_DECREF(lasts);
    *known = stream;
  }
  return check_cuda(ndb_fence_name_stream(fence, device, stream));
}

static int order_for_stream(ndb_array *block, CUstream stream) {
  ndb_cuda_fence *fence = ndb_block_fence(block);
  int device = block->tensor.device.id;
  if (!fence) return 0;
  if (check_cuda(ndb_fence_wait(fence, device, stream)) < 0) return -1;
  bool is_import = ndb_block_root(block)->release == release_python_import;
  return is_import ? 0 : name_stream(fence, device, stream);
}

int refuse_stream(const char *want, PyObject *stream) {
  PyErr_Format(PyExc_BufferError, "stream must be %s, got %R", want, stream);
  return -1;
}

/* A ROCm producer that was given no stream has put its work before the default one, which is 0. */
static int refuse_rocm_stream(PyObject *stream) {
  int overflow = 0;
  long long number = PyLong_Check(stream) ? PyLong_AsLongLongAndOverflow(stream, &overflow) : 1;
  if (!overflow && (number == 0 || number == -1)) return 0;
  return refuse_stream("None, -1 or 0, since ndbridge cannot order ROCm streams", stream);
}

int order_export(ndb_array *block, PyObject *stream) {
  ndb_device device = block->tensor.device;
  if (stream && (device.type == NDB_ROCM || device.type == NDB_ROCM_HOST))
    return refuse_rocm_stream(stream);
  if (!ndb_device_is_cuda(device)) return 0;
  if (!stream)
    return device.type == NDB_CUDA ? order_for_stream(block, NDB_CU_STREAM_LEGACY)
                                   : order_for_host(block);
  int overflow = 0;
  long long number = PyLong_Check(stream) ? PyLong_AsLongLongAndOverflow(stream, &overflow) : 0;
  if (number == 0 || number < -1 || overflow)
    return refuse_stream("None, -1, 1, 2 or a handle", stream);
  if (number == -1) return 0;
  return hides_gpu(device) ? order_for_host(block) : order_for_stream(block, (CUstream)number);
}

/* A consumer such as tvm-ffi asks one argument's table for the stream of a whole call. So ours
 * names torch's current stream, which is the legacy one unless the caller has chosen another.
 * If torch has only borrowed that stream, `reported` is the legacy one, since a fence goes on
 * using it. */
static int table_streams(int device, CUstream *reported, CUstream *of_torch) {
  TAKE_TURN(); /* current_work_stream has none. */
  PyObject *ordinal = PyLong_FromLong(device);
  PyObject *pair =
      ordinal ? CALL_PYTHON("ndbridge._frameworks.torch", "stream_to_share", ordinal) : NULL;
  unsigned long long stream = 0;
  int lasts = 0, parsed = pair && PyArg_ParseTuple(pair, "Kp", &stream, &lasts);
  Py_XDECREF(pair);
  Py_XDECREF(ordinal);
  *of_torch = stream;
  *reported = lasts ? stream : NDB_CU_STREAM_LEGACY;
  return parsed ? 0 : -1;
}

/* Whoever calls our own table goes on to launch on its stream, and says nothing of it. */
static int order_for_own_table(ndb_cuda_fence *fence, int device) {
  CUstream reported, of_torch;
  if (table_streams(device, &reported, &of_torch) < 0 ||
      (of_torch != reported && (check_cuda(ndb_fence_wait(fence, device, of_torch)) < 0 ||
                                check_cuda(ndb_fence_record(fence, device, of_torch)) < 0)))
    return -1;
  return check_cuda(ndb_fence_follow(fence, device, reported));
}

int order_for_interface(ndb_cuda_fence *fence, int device) {
  CUstream reported, of_torch;
  /* torch 2.16 ignores the interface's stream, and works on its current one. */
  if (table_streams(device, &reported, &of_torch) < 0 ||
      check_cuda(ndb_fence_wait(fence, device, of_torch)) < 0 ||
      name_stream(fence, device, of_torch) < 0)
    return -1;
  return check_cuda(ndb_fence_follow(fence, device, 0));
}

int order_for_table(ndb_array *block, const exchange_table *table) {
  ndb_device device = block->tensor.device;
  ndb_cuda_fence *fence = ndb_block_fence(block);
  if (!fence) return 0;
  if (!has_streams(device) || hides_gpu(device)) return order_for_host(block);
  if (table->current_work_stream == current_work_stream)
    return order_for_own_table(fence, device.id);
  CUstream stream;
  return stream_of_table(table, device, &stream) < 0 ? -1 : order_for_stream(block, stream);
}

/* The stream in a tensor's __cuda_array_interface__, which may depend on the current GPU. */
static int stream_of_interface(PyObject *tensor, int device, CUstream *out) {
  bool entered;
  int status = check_cuda(ndb_cuda_enter(device, &entered));
  if (!status)
    status = take_stream(CALL_PYTHON("ndbridge._frameworks._cuda", "stream_of", tensor), out);
  ndb_cuda_leave(entered);
  return status;
}

int order_hand_back(PyObject *producer, ndb_array *block) {
  ndb_cuda_fence *fence = ndb_block_fence(block);
  if (!fence || Py_TYPE(producer) == array_type) return 0;
  /* An import that has lasted may go back on another stream than it came from. */
  if (!__atomic_load_n(&fence->busy, __ATOMIC_RELAXED) && !source_of(block)) return 0;
  const exchange_table *table = producer_of(producer).table;
  if (table) return order_for_table(block, table);
  ndb_device device = block->tensor.device;
  CUstream stream = 0;
  if (has_streams(device) && (stream_of_framework(producer, device.id, &stream) < 0 ||
                              (!stream && stream_of_interface(producer, device.id, &stream) < 0)))
    return -1;
  if (stream) return order_for_stream(block, stream);
  return block->flags & NDB_FLAG_READ_ONLY ? 0 : order_for_host(block);
}

int current_work_stream(int32_t device_type, int32_t device_id, void **out) {
  CUstream own, reported = 0, of_torch;
  ndb_cuda_result result = own_stream((ndb_device){device_type, device_id}, &own);
  int status = 0;
  if (own || result.code) {
    PyGILState_STATE gil = PyGILState_Ensure();
    status = check_cuda(result) < 0 ? -1 : table_streams(device_id, &reported, &of_torch);
    PyGILState_Release(gil);
  }
  *out = (void *)reported;
  return status;
}
