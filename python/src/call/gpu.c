/* The arguments of a call that may run on its caller's stream. See ndb_gpu in private/call.h. */
#include "exchange/gpu.h"
#include "call/call.h"

/* Takes a block on a GPU, whose memory is ready on a stream, or with 0 has a fence. The first such
 * tensor decides the call's GPU, and the first with a stream its stream. */
static ndb_array *join(PyObject *object, ndb_array *block, CUstream stream, gpu_loans *gpu) {
  int device = block->tensor.device.id;
  if (!gpu->tensor) {
    gpu->tensor = object;
    gpu->place = (ndb_gpu){device, 0};
  }
  if (!stream) return block;
  if (!gpu->place.stream && gpu->place.device == device) gpu->place.stream = stream;
  if (!(gpu->use & GPU_BORROWS) || gpu->place.stream != stream || gpu->place.device != device)
    return order_import_from(block, stream);
  drop_idle_fence(block);
  return block;
}

ndb_array *borrow_for_gpu(PyObject *object, bool in_place, gpu_loans *gpu) {
  bool is_array = Py_TYPE(object) == array_type;
  ndb_array *block = is_array ? hold_block(object) : borrow_quickly(object, !in_place);
  int is_unordered = 0;
  if (!block && !is_array) {
    if ((is_unordered = names_its_stream(object)) < 0) return NULL;
    block = import_object(object, &(import_request){.copy = in_place ? CHOICE_NO : CHOICE_NONE,
                                                    .any_protocol = true,
                                                    .is_loan = true,
                                                    .is_input = !in_place,
                                                    .is_unordered = is_unordered});
  }
  if (!block || block->tensor.device.type != NDB_CUDA) return block;
  CUstream stream = 0;
  if (!is_unordered || current_stream_of(object, block->tensor.device.id, &stream) == 0)
    return join(object, block, stream, gpu);
  KEEPING_EXCEPTION(release_block(block));
  return NULL;
}

int find_gpu(gpu_loans *gpu, const ndb_gpu **out) {
  *out = gpu->tensor || gpu->use & GPU_ALWAYS ? &gpu->place : NULL;
  if (gpu->tensor || !*out) return 0;
  PyObject *pair = CALL_PYTHON("ndbridge._frameworks._streams", "current", NULL);
  unsigned long long stream = 0;
  int parsed = pair && PyArg_ParseTuple(pair, "iK", &gpu->place.device, &stream);
  gpu->place.stream = stream;
  Py_XDECREF(pair);
  return parsed ? 0 : -1;
}
