/* ndbridge on CUDA. It needs no toolkit: libcuda.so.1 is loaded at first use.
 *
 * Memory. ndb_array_empty and the rest of ndbridge.h take {NDB_CUDA, ordinal},
 * {NDB_CUDA_HOST, 0} for pinned memory and {NDB_CUDA_MANAGED, 0}.
 *
 * Order. An array remembers the work queued on its memory, and ndbridge's copies,
 * fills and exports come after that work. Bracket work of your own with
 * ndb_cuda_stream_begin_use and ndb_cuda_stream_end_use. DLPack imports and exports
 * are ordered with the legacy default stream.
 *
 * Streams and events are CUDA's own, as integers: cast a cudaStream_t to use it. As
 * in CUDA, streams 0 and 1 are the legacy one and 2 is the calling thread's. `device`
 * is the ordinal of the stream or event. A stream that is being captured is refused.
 *
 * Every function borrows its arguments, may be called on any thread, and leaves that
 * thread's context unchanged. On a machine without CUDA, and in a child forked after
 * its first use, they fail. */
#ifndef NDBRIDGE_CUDA_H
#define NDBRIDGE_CUDA_H

#include "ndbridge.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef uintptr_t ndb_cuda_stream;
typedef uintptr_t ndb_cuda_event;

/* Sets *count to 0 when it fails. */
ndb_status ndb_cuda_device_count(int32_t *count);

/* Later versions only add fields at the end. */
typedef struct ndb_cuda_device_info {
  char name[256];
  int32_t major, minor; /* The compute capability. */
  int32_t multiprocessors;
  int32_t driver_version; /* 1000 * major + 10 * minor. */
  int64_t total_bytes;
  int64_t free_bytes; /* Pooled and pending memory is not free. */
} ndb_cuda_device_info;

/* Pass sizeof(ndb_cuda_device_info) as size. */
ndb_status ndb_cuda_read_device_info(int32_t device, ndb_cuda_device_info *out, size_t size);

/* Waits for all pending memory and frees it, then empties the pool. It may run the
 * deleters of imported tensors. */
ndb_status ndb_cuda_trim(void);

/* Blocks until the work on an array in device, pinned or managed memory has ended.
 * Call it before the host uses an address from ndb_array_tensor. */
ndb_status ndb_cuda_array_synchronize(ndb_array *array);

/* An array over your own GPU memory, for a Go function that takes a stream. It owns nothing, and
 * has no order but that stream's, so such a call uses no event and can be captured into a graph. */
ndb_status ndb_cuda_array_borrow(const ndb_tensor *tensor, ndb_array **out);

/* ---- Streams ---- */

/* A non-blocking stream, which the caller closes. */
ndb_status ndb_cuda_new_stream(int32_t device, ndb_cuda_stream *out);
/* The stream on which this library works. It is not CUDA's legacy default stream, and
 * cannot be closed. */
ndb_status ndb_cuda_default_stream(int32_t device, ndb_cuda_stream *out);

/* ndb_copy on a stream. dst must be on the stream's GPU, or else in host memory with src
 * on that GPU. It does not wait for contiguous pinned or managed memory of the same dtype. */
ndb_status ndb_cuda_stream_copy(int32_t device, ndb_cuda_stream stream, ndb_array *dst,
                                ndb_array *src);
/* Queue your own work on an array in device, pinned or managed memory between these two.
 * The first makes the stream wait for the array's earlier work. The second puts the stream's
 * work so far before the array's later work, exports and reuse, so the array may then be
 * released. Neither blocks. */
ndb_status ndb_cuda_stream_begin_use(int32_t device, ndb_cuda_stream stream, ndb_array *array);
ndb_status ndb_cuda_stream_end_use(int32_t device, ndb_cuda_stream stream, ndb_array *array);

/* An event after the stream's work so far, which the caller closes. */
ndb_status ndb_cuda_stream_record(int32_t device, ndb_cuda_stream stream, ndb_cuda_event *out);
/* Makes the stream's later work wait for an event of any GPU. It does not block. */
ndb_status ndb_cuda_stream_wait(int32_t device, ndb_cuda_stream stream, ndb_cuda_event event);
/* Blocks until the stream's work so far has ended. */
ndb_status ndb_cuda_stream_synchronize(int32_t device, ndb_cuda_stream stream);
/* Sets *out to whether all the stream's work has ended. */
ndb_status ndb_cuda_stream_is_done(int32_t device, ndb_cuda_stream stream, int *out);
/* Destroys a stream from ndb_cuda_new_stream. Queued work still runs. */
ndb_status ndb_cuda_stream_close(int32_t device, ndb_cuda_stream stream);

/* ---- Events ---- */

/* Blocks until the work before the event has ended. */
ndb_status ndb_cuda_event_synchronize(int32_t device, ndb_cuda_event event);
/* Sets *out to whether the work before the event has ended. */
ndb_status ndb_cuda_event_is_done(int32_t device, ndb_cuda_event event, int *out);
/* Destroys an event, unless it is 0. Streams that were told to wait for it still do. */
ndb_status ndb_cuda_event_close(int32_t device, ndb_cuda_event event);

#ifdef __cplusplus
}
#endif

#endif
