/* Fences: the order of CUDA work on one piece of memory.
 *
 * Every view, block and library that has the memory shares its fence. Work waits
 * for the fence before it starts and is recorded in it afterwards, so the fence
 * stands for all work so far. A stream is a CUstream of the given device; 0 and 1
 * are the legacy stream, and 2 is the calling thread's. None is stored, except by
 * ndb_fence_follow and ndb_fence_name_stream. A stream that is being captured is refused. */
#ifndef NDB_CUDA_FENCE_H
#define NDB_CUDA_FENCE_H

#include <pthread.h>

#include "block.h"
#include "cuda_pinned.h"

enum { NDB_MAX_NAMED = 4 };

typedef struct ndb_named_stream {
  int32_t device;
  CUstream stream;
} ndb_named_stream;

/* Libraries built apart share this struct, so NDB_CALL_VERSION covers it. */
typedef struct ndb_cuda_fence {
  ndb_fence base;
  int32_t busy; /* Atomic. Work that ndbridge itself queued may not have ended. */
  pthread_mutex_t lock;
  uint64_t serial;   /* Counts the records. */
  int32_t pending;   /* The device whose event has the latest record, or -1 if that has passed. */
  int32_t following; /* The device of `followed`, or -1. */
  CUstream recorded; /* Where the latest record was made, if that stream is never destroyed. */
  CUstream followed;
  struct ndb_cuda_fence *next_spare;
  ndb_pinned
      *pinned; /* If torch's allocator gets the memory back as soon as the buffer is freed. */
  int32_t named_count;
  ndb_named_stream named[NDB_MAX_NAMED];
  CUevent events[]; /* By device, made on demand: an event records only in its own context. */
} ndb_cuda_fence;

#pragma GCC visibility push(hidden)

static inline bool ndb_device_is_cuda(ndb_device device) {
  return device.type == NDB_CUDA || device.type == NDB_CUDA_HOST || device.type == NDB_CUDA_MANAGED;
}

static inline ndb_cuda_fence *ndb_block_fence(const ndb_array *block) {
  return (ndb_cuda_fence *)__atomic_load_n(&block->fence, __ATOMIC_ACQUIRE);
}

/* The release function of a block that owns nothing, but for any fence that it has been given. */
void ndb_free_bare_block(ndb_array *block);

/* A fence with no work. Its release function makes no driver call. */
ndb_cuda_result ndb_fence_new(ndb_cuda_fence **out);
/* The fence of a block in CUDA memory, made if it has none. NULL on a machine without CUDA. */
ndb_cuda_result ndb_fence_of(ndb_array *block, ndb_cuda_fence **out);

/* Makes a stream wait for the fence. */
ndb_cuda_result ndb_fence_wait(ndb_cuda_fence *fence, int device, CUstream stream);
/* Adds a stream's work so far to the fence. */
ndb_cuda_result ndb_fence_record(ndb_cuda_fence *fence, int device, CUstream stream);
/* Makes a stream wait for the fence, and from now on counts that stream's work as part
 * of it. This is for an address handed to code that never says when it has queued its
 * work. The stream must never be destroyed. Here 0 is this library's own. */
ndb_cuda_result ndb_fence_follow(ndb_cuda_fence *fence, int device, CUstream stream);
/* Notes a stream on which a consumer has been given the memory, for the owner to wait for before it
 * reuses that. The stream must never be destroyed. Only the first few are noted. */
ndb_cuda_result ndb_fence_name_stream(ndb_cuda_fence *fence, int device, CUstream stream);
/* Records the work so far of the stream that the fence follows. */
ndb_cuda_result ndb_fence_catch_up(ndb_cuda_fence *fence);
/* Waits for what has been recorded, or without `wait` gives CUDA_ERROR_NOT_READY. */
ndb_cuda_result ndb_fence_reach(ndb_cuda_fence *fence, bool wait);
/* Blocks this thread until all the work has ended, and it may touch pinned or managed memory. */
ndb_cuda_result ndb_fence_synchronize(ndb_cuda_fence *fence, ndb_device memory);
/* Orders a consumer that names no stream, as DLPack's None does: the legacy stream
 * waits, or for pinned and managed memory this thread. */
ndb_cuda_result ndb_fence_wait_default(ndb_cuda_fence *fence, ndb_device memory);
/* Orders after a producer that was given no stream: its work is on the legacy stream,
 * or for pinned memory has ended. */
ndb_cuda_result ndb_fence_record_default(ndb_cuda_fence *fence, ndb_device memory);

/* Fails if a stream is being captured. */
ndb_cuda_result ndb_cuda_check_stream(int device, CUstream stream);
/* Waits for all the work on a device. It refuses if a blocking stream is being captured. Any other
 * capture cannot be seen: that one is invalidated, and the call fails. */
ndb_cuda_result ndb_cuda_synchronize_device(int device);

#pragma GCC visibility pop

#endif
