/* ndbridge: tensors shared between Go, C, C++ and Python without a copy.
 *
 * Ownership. An ndb_array is immutable and reference counted. Each function
 * with an `out` array gives the caller one reference, to be dropped with
 * ndb_array_release, and sets *out to NULL when it fails. Array arguments are
 * borrowed. Memory is freed when its last array, view and export have gone.
 *
 * Threads. Every function may be called on any thread, at the same time as any
 * other. Access to the elements is not synchronized.
 *
 * Errors. A NULL or otherwise bad argument gives a status, never a crash, and
 * ndb_last_error says why.
 *
 * Forks. Functions marked [fork-safe] are plain C, and work in a forked child,
 * where inherited host arrays stay readable and are never freed. All others
 * enter Go, and return NDB_ERR_FORKED there.
 *
 * Growth. Later versions may add functions, statuses, flags, dtype codes and
 * device types. A struct that may grow says so, and is passed with its size;
 * every other struct is final.
 *
 * This header can be included before or after any version of dlpack.h.
 */
#ifndef NDBRIDGE_H
#define NDBRIDGE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NDB_VERSION "0.3.0"
/* Changes only if a program built against this header would break. */
#define NDB_ABI_VERSION 1
#define NDB_MAX_DIMS 64

struct DLManagedTensor;
struct DLManagedTensorVersioned;

typedef enum ndb_status {
  NDB_OK = 0,
  NDB_ERR_FAILED = 1, /* None of the kinds below. */
  NDB_ERR_ARGUMENT = 2,
  NDB_ERR_SHAPE = 3,
  NDB_ERR_DTYPE = 4,
  NDB_ERR_DEVICE = 5,
  NDB_ERR_READ_ONLY = 6,
  NDB_ERR_OUT_OF_MEMORY = 7,
  NDB_ERR_CLOSED = 8,
  NDB_ERR_MALFORMED = 9, /* A tensor that breaks the rules of DLPack. */
  NDB_ERR_UNSUPPORTED = 10,
  NDB_ERR_FORKED = 11,
  NDB_ERR_PANIC = 12, /* Go panicked; the message has the stack. */
  NDB_ERR_CANCELED = 13,
  NDB_ERR_OS = 14
} ndb_status;

/* The values of DLDataTypeCode. */
enum {
  NDB_INT = 0,
  NDB_UINT = 1,
  NDB_FLOAT = 2,
  NDB_OPAQUE_HANDLE = 3,
  NDB_BFLOAT = 4,
  NDB_COMPLEX = 5,
  NDB_BOOL = 6,
  NDB_FLOAT8_E3M4 = 7,
  NDB_FLOAT8_E4M3 = 8,
  NDB_FLOAT8_E4M3B11FNUZ = 9,
  NDB_FLOAT8_E4M3FN = 10,
  NDB_FLOAT8_E4M3FNUZ = 11,
  NDB_FLOAT8_E5M2 = 12,
  NDB_FLOAT8_E5M2FNUZ = 13,
  NDB_FLOAT8_E8M0FNU = 14,
  NDB_FLOAT6_E2M3FN = 15,
  NDB_FLOAT6_E3M2FN = 16,
  NDB_FLOAT4_E2M1FN = 17,
  NDB_BCOMPLEX = 18
};

/* The values of DLDeviceType. */
enum {
  NDB_CPU = 1,
  NDB_CUDA = 2,
  NDB_CUDA_HOST = 3,
  NDB_OPENCL = 4,
  NDB_VULKAN = 7,
  NDB_METAL = 8,
  NDB_VPI = 9,
  NDB_ROCM = 10,
  NDB_ROCM_HOST = 11,
  NDB_EXT_DEV = 12,
  NDB_CUDA_MANAGED = 13,
  NDB_ONEAPI = 14,
  NDB_WEBGPU = 15,
  NDB_HEXAGON = 16,
  NDB_MAIA = 17,
  NDB_TRN = 18,
  NDB_TPU = 19,
  NDB_TPU_HOST = 20,
  NDB_ASCEND = 21
};

/* The values of DLPack's flags. */
enum { NDB_FLAG_READ_ONLY = 1, NDB_FLAG_IS_COPIED = 2, NDB_FLAG_SUB_BYTE_PADDED = 4 };

/* Laid out as DLDataType. float32 is {NDB_FLOAT, 32, 1}. */
typedef struct ndb_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} ndb_dtype;

/* Laid out as DLDevice. The host is {NDB_CPU, 0}. */
typedef struct ndb_device {
  int32_t type;
  int32_t id;
} ndb_device;

/* Laid out as DLTensor. Strides count elements. */
typedef struct ndb_tensor {
  void *data;
  ndb_device device;
  int32_t ndim;
  ndb_dtype dtype;
  int64_t *shape;
  int64_t *strides;
  uint64_t byte_offset;
} ndb_tensor;

typedef struct ndb_array ndb_array;

/* The NDB_ABI_VERSION and NDB_VERSION of the loaded library. [fork-safe] */
uint32_t ndb_abi_version(void);
const char *ndb_version(void);

/* The message of this thread's latest failure, or "". The library owns it, and
 * it lasts until this thread's next failure. [fork-safe] */
const char *ndb_last_error(void);

/* ---- Allocating ---- */

/* A row-major array with arbitrary contents, 64-byte aligned on the CPU. */
ndb_status ndb_array_empty(const int64_t *shape, int32_t ndim, ndb_dtype dtype, ndb_device device,
                           ndb_array **out);
/* The same with every bit zero. */
ndb_status ndb_array_zeros(const int64_t *shape, int32_t ndim, ndb_dtype dtype, ndb_device device,
                           ndb_array **out);

/* A source of memory. The callbacks are called with no lock held, and must not
 * throw or longjmp. */
typedef struct ndb_ndalloc {
  /* Sets tensor->data, and may change byte_offset and the values of the strides,
   * which arrive row-major. Runs on the calling thread. Any status but NDB_OK is
   * passed on to the caller. */
  ndb_status (*alloc_data)(void *context, ndb_tensor *tensor);
  /* Gets the tensor as alloc_data left it, exactly once, and never after a
   * failure. Runs on the thread that drops the last reference. May be NULL. */
  void (*free_data)(void *context, ndb_tensor *tensor);
  void *context;
} ndb_ndalloc;

/* An array over memory from *alloc, which is copied. */
ndb_status ndb_array_from_ndalloc(const ndb_ndalloc *alloc, const int64_t *shape, int32_t ndim,
                                  ndb_dtype dtype, ndb_device device, ndb_array **out);

/* Add and drop one reference, each to be dropped exactly once. Both ignore NULL. [fork-safe] */
void ndb_array_retain(ndb_array *array);
void ndb_array_release(ndb_array *array);

/* ---- Inspecting ---- */

/* Describes the array. Shape and strides are never NULL, belong to the array and
 * must not be changed. On the CPU and CUDA, byte_offset is 0. [fork-safe] */
ndb_status ndb_array_tensor(const ndb_array *array, ndb_tensor *out);
/* NDB_FLAG_READ_ONLY and NDB_FLAG_SUB_BYTE_PADDED, if they hold. [fork-safe] */
ndb_status ndb_array_flags(const ndb_array *array, uint64_t *out);
/* The size of the elements when stored without gaps. [fork-safe] */
ndb_status ndb_array_num_bytes(const ndb_array *array, int64_t *out);
/* 1 if the elements are row-major with no gaps, else 0. [fork-safe] */
ndb_status ndb_array_is_contiguous(const ndb_array *array, int *out);
/* The dtype, shape, device and some elements, for people to read. Free *out with free(). */
ndb_status ndb_array_string(ndb_array *array, char **out);

/* ---- Views: they share memory, keep it alive, and never copy ---- */

/* The bytes of a contiguous array, from byte_offset on, as another shape and dtype. */
ndb_status ndb_array_view(ndb_array *array, const int64_t *shape, int32_t ndim, ndb_dtype dtype,
                          int64_t byte_offset, ndb_array **out);
/* One length may be -1. Fails where the strides would force a copy. */
ndb_status ndb_array_reshape(ndb_array *array, const int64_t *shape, int32_t ndim, ndb_array **out);
/* Axis i of the view is axis axes[i]. A count of 0 reverses the axes. */
ndb_status ndb_array_transpose(ndb_array *array, const int64_t *axes, int32_t count,
                               ndb_array **out);
/* The indices start, start + step, ... before stop. Bounds are checked, not clamped. */
ndb_status ndb_array_slice(ndb_array *array, int32_t axis, int64_t start, int64_t stop,
                           int64_t step, ndb_array **out);
/* The same layout, with NDB_FLAG_READ_ONLY. */
ndb_status ndb_array_as_read_only(ndb_array *array, ndb_array **out);

/* ---- Copying ---- */

/* Copies between arrays of one shape and any strides, dtypes and devices. They
 * may overlap. */
ndb_status ndb_copy(ndb_array *dst, ndb_array *src);
/* A row-major copy, on the same device. */
ndb_status ndb_array_clone(ndb_array *array, ndb_array **out);
/* A row-major copy, converted to dtype. */
ndb_status ndb_array_astype(ndb_array *array, ndb_dtype dtype, ndb_array **out);
/* A view if the array is contiguous, otherwise a row-major copy. */
ndb_status ndb_array_contiguous(ndb_array *array, ndb_array **out);
/* A view if the array is on that device, otherwise a row-major copy. */
ndb_status ndb_array_to(ndb_array *array, ndb_device device, ndb_array **out);
/* Sets every element to *value: a bool, an integer of 8 to 64 bits, a float32 or
 * float64, or a complex64 or complex128, as value_dtype says. */
ndb_status ndb_array_fill(ndb_array *array, const void *value, ndb_dtype value_dtype);
/* Copy row-major bytes in and out. size must equal ndb_array_num_bytes. */
ndb_status ndb_array_copy_from_bytes(ndb_array *array, const void *data, size_t size);
ndb_status ndb_array_copy_to_bytes(ndb_array *array, void *data, size_t size);
/* Sets how many threads one large copy may use; 0 restores the default. The
 * number before goes to *previous, unless that is NULL. */
ndb_status ndb_set_num_threads(int32_t count, int32_t *previous);

/* ---- DLPack ---- */

/* Import without a copy. Both take `managed` even when they fail: its deleter
 * runs exactly once, on the thread that drops the last reference. A legacy
 * tensor is writable. [fork-safe] */
ndb_status ndb_array_from_dlpack(struct DLManagedTensor *managed, ndb_array **out);
ndb_status ndb_array_from_dlpack_versioned(struct DLManagedTensorVersioned *managed,
                                           ndb_array **out);

/* Export without a copy. *out holds its own reference; call its deleter exactly
 * once, on any thread. The legacy struct has no flags, so it refuses an array
 * that has any. [fork-safe] */
ndb_status ndb_array_to_dlpack(ndb_array *array, struct DLManagedTensor **out);
ndb_status ndb_array_to_dlpack_versioned(ndb_array *array, struct DLManagedTensorVersioned **out);

/* ---- Statistics ---- */

/* Later versions only add fields at the end. */
typedef struct ndb_stats {
  int64_t live_bytes;    /* In live buffers, not counting imports. */
  int64_t peak_bytes;    /* The largest live_bytes so far. */
  int64_t live_buffers;  /* Not yet freed, imports included. */
  int64_t live_imports;  /* Imported tensors whose deleter has not run. */
  int64_t live_exports;  /* Exported tensors whose deleter has not run. */
  int64_t pending_bytes; /* Released, but waiting for work on a device to end. */
} ndb_stats;

/* Pass sizeof(ndb_stats) as size. */
ndb_status ndb_read_stats(ndb_stats *out, size_t size);

/* ---- Allocators and leaks ---- */

typedef enum ndb_allocator {
  NDB_ALLOCATOR_PLAIN = 0, /* Straight from the device, and straight back. */
  NDB_ALLOCATOR_POOL = 1,  /* Freed blocks are kept for reuse. */
  NDB_ALLOCATOR_SHARED = 2 /* Each buffer is a memfd that other processes can map. CPU only. */
} ndb_allocator;

/* Chooses where new arrays and copies on a device get their memory. A pool keeps
 * at most max_cached_bytes of freed memory. Existing arrays are unaffected. */
ndb_status ndb_set_allocator(ndb_device device, ndb_allocator kind, int64_t max_cached_bytes);
/* Gives NDB_ERR_OUT_OF_MEMORY once the live arrays allocated on a device under a
 * limit would pass max_bytes. 0 removes the limit. */
ndb_status ndb_set_memory_limit(ndb_device device, int64_t max_bytes);

/* Later versions only add fields at the end. */
typedef struct ndb_pool_stats {
  int64_t used_bytes;   /* In blocks that arrays hold. */
  int64_t cached_bytes; /* In blocks that wait for reuse. */
  int64_t hits;         /* Allocations served from the cache. */
  int64_t misses;       /* Allocations that went to the device. */
} ndb_pool_stats;

/* All zero if the device has no pool. Pass sizeof(ndb_pool_stats) as size. */
ndb_status ndb_read_pool_stats(ndb_device device, ndb_pool_stats *out, size_t size);
/* Gives the cached blocks of a device's pool back, if it has one. */
ndb_status ndb_clear_pool(ndb_device device);

/* A zeroed CPU array in a memfd of its own, whatever the allocator. */
ndb_status ndb_array_empty_shared(const int64_t *shape, int32_t ndim, ndb_dtype dtype,
                                  ndb_array **out);
/* A new descriptor for the memfd behind a shared array, which the caller closes,
 * and the offset in it of the first element. Another process maps it with mmap. */
ndb_status ndb_array_shared_file(ndb_array *array, int *fd, int64_t *byte_offset);

/* Starts or stops recording where buffers are made. NDBRIDGE_LEAKS=1 in the
 * environment starts it, and prints the report at exit. */
ndb_status ndb_track_leaks(int on);
/* Names the place where a recorded buffer was made, unless it has a name: Go's
 * stack does not show C callers. The text is copied. */
ndb_status ndb_array_set_origin(ndb_array *array, const char *place);
/* Describes the recorded buffers that are live; "" if none. Free *out with free(). */
ndb_status ndb_leak_report(char **out);

/* ---- Go's logs and profiles. Each library has its own. ---- */

/* Later versions only add fields at the end. No string is NULL. */
typedef struct ndb_log_record {
  int32_t level; /* As in slog: -4 debug, 0 info, 4 warning, 8 error; 12 for log.Fatal and Panic. */
  int32_t line;
  const char *file, *function;
  const char *message;
  const char *attributes; /* A flat JSON object. A group's keys are written "group.key". */
} ndb_log_record;

/* Gets one record at a time, on any thread, and borrows it. Returns 0, or else Go prints
 * the record as it would have. It must not call Go code that logs, or set a handler. */
typedef int (*ndb_log_handler)(const ndb_log_record *record, void *context);

/* Sends what the default loggers of Go's log and slog get, from min_level up, to a handler.
 * NULL gives Go its own loggers back. The handler before is not called after this returns. */
ndb_status ndb_set_log_handler(ndb_log_handler handler, void *context, int32_t min_level);

/* Starts a CPU profile for `go tool pprof`. It takes SIGPROF, so only one library in a
 * process may have a profile running. */
ndb_status ndb_start_cpu_profile(const char *path);
/* Ends the profile, and completes its file. */
ndb_status ndb_stop_cpu_profile(void);

#ifdef __cplusplus
}
#endif

#endif
