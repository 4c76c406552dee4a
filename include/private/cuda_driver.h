/* The part of the CUDA driver API that ndbridge uses, loaded from libcuda.so.1 at
 * first use. A test compares every declaration and constant with NVIDIA's header. */
#ifndef NDB_CUDA_DRIVER_H
#define NDB_CUDA_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ndbridge.h"

typedef unsigned CUresult, CUdevice_attribute, CUpointer_attribute, CUfunction_attribute;
typedef unsigned CUjit_option, CUstreamCaptureStatus, CUstreamCaptureMode;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
/* Integers, since handles such as 1 are not addresses that Go may hold as pointers. */
typedef uintptr_t CUcontext, CUstream, CUevent, CUmodule, CUfunction;

/* clang-format off */
#define NDB_CUDA_CONSTANTS(X) \
  X(CUDA_ERROR_INVALID_VALUE, 1) \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(CUDA_ERROR_NOT_INITIALIZED, 3) \
  X(CUDA_ERROR_DEINITIALIZED, 4) \
  X(CUDA_ERROR_STUB_LIBRARY, 34) \
  X(CUDA_ERROR_NO_DEVICE, 100) \
  X(CUDA_ERROR_NOT_READY, 600) \
  X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803) \
  X(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804) \
  X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906) \
  X(CU_STREAM_LEGACY, 1) \
  X(CU_STREAM_PER_THREAD, 2) \
  X(CU_STREAM_NON_BLOCKING, 1) \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
  X(CU_EVENT_DISABLE_TIMING, 2) \
  X(CU_MEMHOSTALLOC_PORTABLE, 1) \
  X(CU_MEM_ATTACH_GLOBAL, 1) \
  X(CU_MEMORYTYPE_HOST, 1) \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
  X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 89) \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(CU_JIT_ERROR_LOG_BUFFER, 5) \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)

/* X(name, parameters): functions that only driver.c calls. */
#define NDB_CUDA_INNER_FUNCTIONS(X) \
  X(cuInit, (unsigned flags)) \
  X(cuDeviceGetCount, (int *count)) \
  X(cuDeviceGet, (CUdevice *device, int ordinal)) \
  X(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device)) \
  X(cuDevicePrimaryCtxGetState, (CUdevice of, unsigned *flags, int *active)) \
  X(cuCtxSynchronize, (void)) \
  X(cuCtxGetCurrent, (CUcontext *context)) \
  X(cuCtxPushCurrent_v2, (CUcontext context)) \
  X(cuCtxPopCurrent_v2, (CUcontext *context)) \
  X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode)) \
  X(cuGetErrorName, (CUresult error, const char **text)) \
  X(cuGetErrorString, (CUresult error, const char **text))

/* Functions that an older driver lacks. */
#define NDB_CUDA_OPTIONAL_FUNCTIONS(X) \
  X(cuFuncGetParamInfo, (CUfunction function, size_t index, size_t *offset, size_t *size), (function, index, offset, size), IN_CONTEXT)

/* X(name, parameters, arguments, needs): functions with a wrapper, declared below. */
#define NDB_CUDA_FUNCTIONS(X) \
  X(cuDriverGetVersion, (int *version), (version), LOADED) \
  X(cuDeviceGetName, (char *name, int size, CUdevice of), (name, size, of), LOADED) \
  X(cuDeviceGetAttribute, (int *value, CUdevice_attribute which, CUdevice of), (value, which, of), LOADED) \
  X(cuPointerGetAttributes, (unsigned count, CUpointer_attribute *which, void **values, CUdeviceptr at), (count, which, values, at), LOADED) \
  X(cuMemAlloc_v2, (CUdeviceptr *at, size_t size), (at, size), RELAXED) \
  X(cuMemAllocManaged, (CUdeviceptr *at, size_t size, unsigned flags), (at, size, flags), RELAXED) \
  X(cuMemFree_v2, (CUdeviceptr at), (at), CLEANUP) \
  X(cuMemAllocAsync, (CUdeviceptr *at, size_t size, CUstream stream), (at, size, stream), RELAXED) \
  X(cuMemFreeAsync, (CUdeviceptr at, CUstream stream), (at, stream), CLEANUP) \
  X(cuMemHostAlloc, (void **at, size_t size, unsigned flags), (at, size, flags), RELAXED) \
  X(cuMemFreeHost, (void *at), (at), CLEANUP) \
  X(cuMemGetInfo_v2, (size_t *unused, size_t *total), (unused, total), RELAXED) \
  X(cuMemcpyHtoDAsync_v2, (CUdeviceptr dst, const void *src, size_t size, CUstream stream), (dst, src, size, stream), IN_CONTEXT) \
  X(cuMemcpyDtoHAsync_v2, (void *dst, CUdeviceptr src, size_t size, CUstream stream), (dst, src, size, stream), IN_CONTEXT) \
  X(cuMemcpyDtoDAsync_v2, (CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream), (dst, src, size, stream), IN_CONTEXT) \
  X(cuMemcpyPeerAsync, (CUdeviceptr dst, CUcontext to, CUdeviceptr src, CUcontext from, size_t size, CUstream stream), (dst, to, src, from, size, stream), IN_CONTEXT) \
  X(cuMemsetD8Async, (CUdeviceptr dst, unsigned char value, size_t count, CUstream stream), (dst, value, count, stream), IN_CONTEXT) \
  X(cuMemsetD16Async, (CUdeviceptr dst, unsigned short value, size_t count, CUstream stream), (dst, value, count, stream), IN_CONTEXT) \
  X(cuMemsetD32Async, (CUdeviceptr dst, unsigned value, size_t count, CUstream stream), (dst, value, count, stream), IN_CONTEXT) \
  X(cuStreamCreate, (CUstream *stream, unsigned flags), (stream, flags), RELAXED) \
  X(cuStreamDestroy_v2, (CUstream stream), (stream), CLEANUP) \
  X(cuStreamQuery, (CUstream stream), (stream), RELAXED) \
  X(cuStreamSynchronize, (CUstream stream), (stream), RELAXED) \
  X(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), (stream, event, flags), IN_CONTEXT) \
  X(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status), (stream, status), IN_CONTEXT) \
  X(cuEventCreate, (CUevent *event, unsigned flags), (event, flags), IN_CONTEXT) \
  X(cuEventRecord, (CUevent event, CUstream stream), (event, stream), IN_CONTEXT) \
  X(cuEventQuery, (CUevent event), (event), RELAXED) \
  X(cuEventSynchronize, (CUevent event), (event), RELAXED) \
  X(cuEventDestroy_v2, (CUevent event), (event), CLEANUP) \
  X(cuModuleLoadDataEx, (CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values), (module, image, count, options, values), RELAXED) \
  X(cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name), (function, module, name), RELAXED) \
  X(cuModuleUnload, (CUmodule module), (module), CLEANUP) \
  X(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute which, int value), (function, which, value), RELAXED) \
  X(cuLaunchHostFunc, (CUstream stream, void (*function)(void *), void *data), (stream, function, data), IN_CONTEXT) \
  X(cuLaunchKernel, (CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream stream, void **params, void **extra), (function, gx, gy, gz, bx, by, bz, shared, stream, params, extra), IN_STAY)
/* clang-format on */

#define NDB_CUDA_CONSTANT(name, value) NDB_##name = value,
enum { NDB_CUDA_CONSTANTS(NDB_CUDA_CONSTANT) };

/* Failures that are not the driver's own. */
enum {
  NDB_CUDA_NO_LIBRARY = -1,
  NDB_CUDA_NO_SYMBOL = -2,
  NDB_CUDA_BAD_ORDINAL = -3,
  NDB_CUDA_FORKED = -4,
  NDB_CUDA_CAPTURING = -5
};

/* Failures travel by value, since a goroutine may change thread between two calls. */
typedef struct ndb_cuda_result {
  int32_t code;     /* 0, a CUresult, or one of the failures above. */
  int32_t device;   /* The ordinal that was asked for. */
  const char *call; /* Static. */
} ndb_cuda_result;

#define NDB_CUDA_OK ((ndb_cuda_result){0, 0, NULL})

#define NDB_CUDA_TRY(call)           \
  do {                               \
    ndb_cuda_result tried_ = (call); \
    if (tried_.code) return tried_;  \
  } while (0)

/* A device in use. It lasts as long as the process. */
typedef struct ndb_cuda_device {
  CUcontext context; /* The primary one. */
  CUstream stream;   /* This library's own, which is non-blocking. */
} ndb_cuda_device;

#pragma GCC visibility push(hidden)

/* Loads the driver, and counts its devices. */
ndb_cuda_result ndb_cuda_load(int *count);
/* Loads the driver, and starts to use a device. */
ndb_cuda_result ndb_cuda_open(int device, ndb_cuda_device *out);
/* The driver's own name for a device, without starting to use it. */
ndb_cuda_result ndb_cuda_identify(int device, CUdevice *out);
/* Whether any library in this process has started to use a device. */
ndb_cuda_result ndb_cuda_in_use(int device, bool *out);
/* Makes a device the one that the CUDA runtime works on, for a call into another library on this
 * thread. ndb_cuda_leave undoes it, and is due even after a failure. */
ndb_cuda_result ndb_cuda_enter(int device, bool *entered);
void ndb_cuda_leave(bool entered);
/* Makes a device's context current on this thread, until ndb_cuda_end_stay. A launch then need not
 * ask for it. Stays nest, and *outer is for the end, which is due only after success. */
ndb_cuda_result ndb_cuda_begin_stay(int device, CUcontext *outer);
void ndb_cuda_end_stay(CUcontext outer);
/* Runs another library's code as a RELAXED call is run: see below. */
ndb_cuda_result ndb_cuda_run_relaxed(int device, void (*run)(void *), void *argument);
/* Whether this process is the child of one that had loaded the driver. */
bool ndb_cuda_forked(void);

/* Whether a failure means that this machine has no CUDA, and so no work to order. */
bool ndb_cuda_absent(ndb_cuda_result result);
/* Writes the message of a failure, and returns its kind. */
ndb_status ndb_cuda_explain(ndb_cuda_result result, char *text, size_t capacity);

/* ndb_cuFoo(device, ...) calls cuFoo(...) and leaves the thread as it found it. With
 * IN_CONTEXT, the device's primary context is current meanwhile. IN_STAY takes that for granted
 * during a stay on the device. RELAXED also keeps the call from invalidating another stream's
 * graph capture. CLEANUP tries twice for that state, since nobody will ask again. */
#define NDB_CUDA_AFTER_DEVICE(...) (int device, __VA_ARGS__)
#define NDB_CUDA_DECLARE(name, parameters, arguments, needs) \
  ndb_cuda_result ndb_##name NDB_CUDA_AFTER_DEVICE parameters;
NDB_CUDA_FUNCTIONS(NDB_CUDA_DECLARE)
NDB_CUDA_OPTIONAL_FUNCTIONS(NDB_CUDA_DECLARE)

/* Waits for all the work on a device, by any library. */
ndb_cuda_result ndb_cuCtxSynchronize(int device);

#pragma GCC visibility pop

#endif
