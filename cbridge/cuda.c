/* The entry points of ndbridge_cuda.h. */
#include <string.h>

#include "_cgo_export.h"
#include "cuda_order.h"
#include "private/cuda_fence.h"

static ndb_status status_of(ndb_cuda_result result) {
  if (!result.code) return NDB_OK;
  char text[512];
  return ndb_fail(ndb_cuda_explain(result, text, sizeof text), "%s", text);
}

/* For a call that a driver in shutdown has made needless, as in a static destructor. */
static ndb_status cleanup_status_of(ndb_cuda_result result) {
  return result.code == NDB_CUDA_ERROR_DEINITIALIZED ? NDB_OK : status_of(result);
}

#define TRY_CUDA(call) NDB_TRY(status_of(call))

ndb_status ndb_order_import(ndb_array **array) {
  ndb_device memory = (*array)->tensor.device;
  if (!ndb_device_is_cuda(memory)) return NDB_OK;
  ndb_cuda_fence *fence;
  ndb_cuda_result result = ndb_fence_of(*array, &fence);
  if (!result.code && fence) result = ndb_fence_record_default(fence, memory);
  if (result.code) {
    ndb_block_release(*array);
    *array = NULL;
  }
  return status_of(result);
}

ndb_status ndb_order_export(ndb_array *array) {
  ndb_cuda_fence *fence = ndb_block_fence(array);
  return fence ? status_of(ndb_fence_wait_default(fence, array->tensor.device)) : NDB_OK;
}

ndb_status ndb_cuda_device_count(int32_t *count) {
  NDB_REQUIRE(count);
  *count = 0;
  return status_of(ndb_cuda_load(count));
}

ndb_status ndb_cuda_read_device_info(int32_t device, ndb_cuda_device_info *out, size_t size) {
  NDB_REQUIRE(out);
  NDB_TRY(ndb_check_runtime());
  ndb_cuda_device_info info = {0};
  NDB_TRY(ndbGoCudaReadDeviceInfo(device, &info));
  memset(out, 0, size);
  memcpy(out, &info, size < sizeof info ? size : sizeof info);
  return NDB_OK;
}

ndb_status ndb_cuda_trim(void) {
  NDB_TRY(ndb_check_runtime());
  return ndbGoCudaTrim();
}

static ndb_status find_fence(ndb_array *array, ndb_cuda_fence **out) {
  NDB_REQUIRE(array);
  if (!ndb_device_is_cuda(array->tensor.device))
    return ndb_fail(NDB_ERR_DEVICE, "want device, pinned or managed memory, got device type %d",
                    array->tensor.device.type);
  int count;
  TRY_CUDA(ndb_cuda_load(&count));
  return status_of(ndb_fence_of(array, out));
}

ndb_status ndb_cuda_array_synchronize(ndb_array *array) {
  ndb_cuda_fence *fence;
  NDB_TRY(find_fence(array, &fence));
  return status_of(ndb_fence_synchronize(fence, array->tensor.device));
}

ndb_status ndb_cuda_array_borrow(const ndb_tensor *tensor, ndb_array **out) {
  NDB_REQUIRE(out);
  *out = NULL;
  NDB_REQUIRE(tensor);
  if (tensor->device.type != NDB_CUDA)
    return ndb_fail(NDB_ERR_DEVICE, "want a GPU's memory, got device type %d", tensor->device.type);
  NDB_TRY(ndb_block_describe(tensor, 0, out));
  (*out)->release = ndb_free_bare_block;
  return NDB_OK;
}

/* ---- Streams ---- */

/* A query that is not ready has not failed. */
static ndb_status answer(ndb_cuda_result query, int *done) {
  *done = !query.code;
  return query.code == NDB_CUDA_ERROR_NOT_READY ? NDB_OK : status_of(query);
}

ndb_status ndb_cuda_new_stream(int32_t device, ndb_cuda_stream *out) {
  NDB_REQUIRE(out);
  *out = 0;
  return status_of(ndb_cuStreamCreate(device, out, NDB_CU_STREAM_NON_BLOCKING));
}

ndb_status ndb_cuda_default_stream(int32_t device, ndb_cuda_stream *out) {
  NDB_REQUIRE(out);
  ndb_cuda_device own = {0};
  ndb_status status = status_of(ndb_cuda_open(device, &own));
  *out = own.stream;
  return status;
}

ndb_status ndb_cuda_stream_copy(int32_t device, ndb_cuda_stream stream, ndb_array *dst,
                                ndb_array *src) {
  NDB_REQUIRE(dst);
  NDB_REQUIRE(src);
  NDB_TRY(ndb_check_runtime());
  return ndbGoCudaStreamCopy(device, stream, dst, src);
}

ndb_status ndb_cuda_stream_begin_use(int32_t device, ndb_cuda_stream stream, ndb_array *array) {
  ndb_cuda_fence *fence;
  NDB_TRY(find_fence(array, &fence));
  return status_of(ndb_fence_wait(fence, device, stream));
}

ndb_status ndb_cuda_stream_end_use(int32_t device, ndb_cuda_stream stream, ndb_array *array) {
  NDB_REQUIRE(array);
  NDB_TRY(ndb_check_runtime());
  return ndbGoCudaStreamEndUse(device, stream, array);
}

ndb_status ndb_cuda_stream_record(int32_t device, ndb_cuda_stream stream, ndb_cuda_event *out) {
  NDB_REQUIRE(out);
  *out = 0;
  ndb_cuda_event event;
  TRY_CUDA(ndb_cuda_check_stream(device, stream));
  TRY_CUDA(ndb_cuEventCreate(device, &event, NDB_CU_EVENT_DISABLE_TIMING));
  ndb_cuda_result result = ndb_cuEventRecord(device, event, stream);
  if (result.code)
    ndb_cuEventDestroy_v2(device, event);
  else
    *out = event;
  return status_of(result);
}

ndb_status ndb_cuda_stream_wait(int32_t device, ndb_cuda_stream stream, ndb_cuda_event event) {
  NDB_REQUIRE(event);
  TRY_CUDA(ndb_cuda_check_stream(device, stream));
  return status_of(ndb_cuStreamWaitEvent(device, stream, event, 0));
}

ndb_status ndb_cuda_stream_synchronize(int32_t device, ndb_cuda_stream stream) {
  TRY_CUDA(ndb_cuda_check_stream(device, stream));
  return status_of(ndb_cuStreamSynchronize(device, stream));
}

ndb_status ndb_cuda_stream_is_done(int32_t device, ndb_cuda_stream stream, int *out) {
  NDB_REQUIRE(out);
  *out = 0;
  TRY_CUDA(ndb_cuda_check_stream(device, stream));
  return answer(ndb_cuStreamQuery(device, stream), out);
}

ndb_status ndb_cuda_stream_close(int32_t device, ndb_cuda_stream stream) {
  ndb_cuda_stream own;
  NDB_TRY(ndb_cuda_default_stream(device, &own));
  if (stream <= NDB_CU_STREAM_PER_THREAD || stream == own)
    return ndb_fail(NDB_ERR_ARGUMENT, "a default stream cannot be closed");
  return cleanup_status_of(ndb_cuStreamDestroy_v2(device, stream));
}

/* ---- Events ---- */

ndb_status ndb_cuda_event_synchronize(int32_t device, ndb_cuda_event event) {
  NDB_REQUIRE(event);
  return status_of(ndb_cuEventSynchronize(device, event));
}

ndb_status ndb_cuda_event_is_done(int32_t device, ndb_cuda_event event, int *out) {
  NDB_REQUIRE(out);
  *out = 0;
  NDB_REQUIRE(event);
  return answer(ndb_cuEventQuery(device, event), out);
}

ndb_status ndb_cuda_event_close(int32_t device, ndb_cuda_event event) {
  return event ? cleanup_status_of(ndb_cuEventDestroy_v2(device, event)) : NDB_OK;
}
