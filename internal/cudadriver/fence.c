/* Fences, as cuda_fence.h describes them. The Python extension builds this file too. */
#include <stdlib.h>

#include "private/cuda_fence.h"

enum { NO_DEVICE = -1 };

/* Released fences keep their events, so that an exchange creates none. */
static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;
static ndb_cuda_fence *spares;

static void release_fence(ndb_fence *base) {
  if (ndb_cuda_forked()) return; /* A thread that is gone may hold the lock. */
  ndb_cuda_fence *fence = (ndb_cuda_fence *)base;
  pthread_mutex_lock(&spares_lock);
  fence->next_spare = spares;
  spares = fence;
  pthread_mutex_unlock(&spares_lock);
}

void ndb_free_bare_block(ndb_array *block) {
  if (block->fence) block->fence->release(block->fence);
  free(block);
}

ndb_cuda_result ndb_fence_new(ndb_cuda_fence **out) {
  int count;
  NDB_CUDA_TRY(ndb_cuda_load(&count));
  pthread_mutex_lock(&spares_lock);
  ndb_cuda_fence *fence = spares;
  if (fence) spares = fence->next_spare;
  pthread_mutex_unlock(&spares_lock);
  if (!fence) {
    fence = calloc(1, sizeof *fence + (size_t)count * sizeof(CUevent));
    if (!fence) return (ndb_cuda_result){NDB_CUDA_ERROR_OUT_OF_MEMORY, 0, "calloc"};
    pthread_mutex_init(&fence->lock, NULL);
  }
  fence->base = (ndb_fence){.release = release_fence};
  fence->busy = fence->named_count = 0;
  fence->serial = 0;
  fence->pinned = NULL;
  fence->followed = 0;
  fence->pending = fence->following = NO_DEVICE;
  *out = fence;
  return NDB_CUDA_OK;
}

ndb_cuda_result ndb_fence_of(ndb_array *block, ndb_cuda_fence **out) {
  if ((*out = ndb_block_fence(block))) return NDB_CUDA_OK;
  ndb_cuda_result result = ndb_fence_new(out);
  if (result.code) return ndb_cuda_absent(result) ? NDB_CUDA_OK : result;
  ndb_fence *earlier = NULL;
  if (!__atomic_compare_exchange_n(&block->fence, &earlier, &(*out)->base, false, __ATOMIC_ACQ_REL,
                                   __ATOMIC_ACQUIRE)) {
    release_fence(&(*out)->base);
    *out = (ndb_cuda_fence *)earlier;
  }
  return NDB_CUDA_OK;
}

ndb_cuda_result ndb_cuda_check_stream(int device, CUstream stream) {
  ndb_cuda_device own;
  NDB_CUDA_TRY(ndb_cuda_open(device, &own));
  if (stream == own.stream) return NDB_CUDA_OK;
  CUstreamCaptureStatus capture = 0;
  ndb_cuda_result result = ndb_cuStreamIsCapturing(device, stream, &capture);
  if (capture || result.code == NDB_CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    result.code = NDB_CUDA_CAPTURING;
  return result;
}

ndb_cuda_result ndb_cuda_synchronize_device(int device) {
  NDB_CUDA_TRY(ndb_cuda_check_stream(device, NDB_CU_STREAM_LEGACY));
  return ndb_cuCtxSynchronize(device);
}

/* While a GPU without concurrent managed access has any work, all managed memory faults on the
 * host. WSL 2 and Jetson are such. */
static ndb_cuda_result wait_for_managed_access(void) {
  int count;
  NDB_CUDA_TRY(ndb_cuda_load(&count));
  for (int device = 0; device < count; device++) {
    CUdevice handle;
    int concurrent;
    bool in_use = false;
    NDB_CUDA_TRY(ndb_cuda_identify(device, &handle));
    NDB_CUDA_TRY(ndb_cuDeviceGetAttribute(
        device, &concurrent, NDB_CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, handle));
    if (!concurrent) NDB_CUDA_TRY(ndb_cuda_in_use(device, &in_use));
    if (in_use) NDB_CUDA_TRY(ndb_cuda_synchronize_device(device));
  }
  return NDB_CUDA_OK;
}

static ndb_cuda_result lock(ndb_cuda_fence *fence) {
  int count;
  NDB_CUDA_TRY(ndb_cuda_load(&count)); /* It refuses a forked child, where the lock is unsafe. */
  pthread_mutex_lock(&fence->lock);
  return NDB_CUDA_OK;
}

static ndb_cuda_result unlock(ndb_cuda_fence *fence, ndb_cuda_result result) {
  pthread_mutex_unlock(&fence->lock);
  return result;
}

static ndb_cuda_result wait_locked(ndb_cuda_fence *fence, int device, CUstream stream) {
  if (fence->pending == NO_DEVICE || (stream && stream == fence->recorded)) return NDB_CUDA_OK;
  return ndb_cuStreamWaitEvent(device, stream, fence->events[fence->pending], 0);
}

static ndb_cuda_result record_locked(ndb_cuda_fence *fence, int device, CUstream stream) {
  ndb_cuda_device own;
  NDB_CUDA_TRY(ndb_cuda_open(device, &own));
  CUevent *event = &fence->events[device];
  if (!*event) NDB_CUDA_TRY(ndb_cuEventCreate(device, event, NDB_CU_EVENT_DISABLE_TIMING));
  /* The new record replaces the old one, and so must come after it. */
  NDB_CUDA_TRY(wait_locked(fence, device, stream));
  NDB_CUDA_TRY(ndb_cuEventRecord(device, *event, stream));
  fence->serial++;
  fence->pending = device;
  fence->recorded = stream == own.stream ? stream : 0;
  return NDB_CUDA_OK;
}

static ndb_cuda_result catch_up_locked(ndb_cuda_fence *fence) {
  if (fence->following == NO_DEVICE) return NDB_CUDA_OK;
  NDB_CUDA_TRY(ndb_cuda_check_stream(fence->following, fence->followed));
  return record_locked(fence, fence->following, fence->followed);
}

static ndb_cuda_result join_locked(ndb_cuda_fence *fence, int device, CUstream stream) {
  if (stream != fence->followed || device != fence->following) NDB_CUDA_TRY(catch_up_locked(fence));
  return wait_locked(fence, device, stream);
}

ndb_cuda_result ndb_fence_wait(ndb_cuda_fence *fence, int device, CUstream stream) {
  if (!stream) stream = NDB_CU_STREAM_LEGACY;
  NDB_CUDA_TRY(ndb_cuda_check_stream(device, stream));
  NDB_CUDA_TRY(lock(fence));
  return unlock(fence, join_locked(fence, device, stream));
}

ndb_cuda_result ndb_fence_record(ndb_cuda_fence *fence, int device, CUstream stream) {
  NDB_CUDA_TRY(ndb_cuda_check_stream(device, stream));
  NDB_CUDA_TRY(lock(fence));
  return unlock(fence, record_locked(fence, device, stream));
}

ndb_cuda_result ndb_fence_follow(ndb_cuda_fence *fence, int device, CUstream stream) {
  ndb_cuda_device own;
  NDB_CUDA_TRY(ndb_cuda_open(device, &own));
  if (!stream) stream = own.stream;
  NDB_CUDA_TRY(ndb_cuda_check_stream(device, stream));
  NDB_CUDA_TRY(lock(fence));
  ndb_cuda_result result = join_locked(fence, device, stream);
  if (!result.code) {
    fence->following = device;
    fence->followed = stream;
  }
  return unlock(fence, result);
}

ndb_cuda_result ndb_fence_name_stream(ndb_cuda_fence *fence, int device, CUstream stream) {
  NDB_CUDA_TRY(lock(fence));
  int at = 0;
  while (at < fence->named_count && fence->named[at].stream != stream) at++;
  if (at == fence->named_count && at < NDB_MAX_NAMED)
    fence->named[fence->named_count++] = (ndb_named_stream){device, stream};
  return unlock(fence, NDB_CUDA_OK);
}

ndb_cuda_result ndb_fence_catch_up(ndb_cuda_fence *fence) {
  NDB_CUDA_TRY(lock(fence));
  return unlock(fence, catch_up_locked(fence));
}

ndb_cuda_result ndb_fence_reach(ndb_cuda_fence *fence, bool wait) {
  NDB_CUDA_TRY(lock(fence));
  int device = fence->pending;
  uint64_t serial = fence->serial;
  CUevent event = device == NO_DEVICE ? 0 : fence->events[device];
  pthread_mutex_unlock(&fence->lock);
  if (!event) return NDB_CUDA_OK;
  /* Without the lock the event may be recorded again, but only for later work. */
  NDB_CUDA_TRY(wait ? ndb_cuEventSynchronize(device, event) : ndb_cuEventQuery(device, event));
  pthread_mutex_lock(&fence->lock);
  if (fence->serial == serial) {
    fence->pending = NO_DEVICE;
    if (fence->following == NO_DEVICE) __atomic_store_n(&fence->busy, 0, __ATOMIC_RELAXED);
  }
  return unlock(fence, NDB_CUDA_OK);
}

ndb_cuda_result ndb_fence_synchronize(ndb_cuda_fence *fence, ndb_device memory) {
  NDB_CUDA_TRY(ndb_fence_catch_up(fence));
  NDB_CUDA_TRY(ndb_fence_reach(fence, true));
  return memory.type == NDB_CUDA_MANAGED ? wait_for_managed_access() : NDB_CUDA_OK;
}

ndb_cuda_result ndb_fence_wait_default(ndb_cuda_fence *fence, ndb_device memory) {
  if (memory.type != NDB_CUDA) return ndb_fence_synchronize(fence, memory);
  return ndb_fence_wait(fence, memory.id, NDB_CU_STREAM_LEGACY);
}

ndb_cuda_result ndb_fence_record_default(ndb_cuda_fence *fence, ndb_device memory) {
  if (memory.type == NDB_CUDA_HOST) return NDB_CUDA_OK;
  return ndb_fence_record(fence, memory.id, NDB_CU_STREAM_LEGACY);
}
