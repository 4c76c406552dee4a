/* Loading libcuda.so.1, and calling it in a primary context. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "private/cuda_driver.h"

#define POINTER(name, parameters, ...) CUresult(*name) parameters;
static struct {
  NDB_CUDA_INNER_FUNCTIONS(POINTER)
  NDB_CUDA_FUNCTIONS(POINTER)
  NDB_CUDA_OPTIONAL_FUNCTIONS(POINTER)
} cu;

typedef struct slot {
  ndb_cuda_device device;
  bool open; /* Atomic. */
} slot;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static slot *slots; /* Atomic. Set once the driver works. */
static int slot_count;
static pthread_key_t stay_key; /* A thread-local would come out of the small static TLS area. */
static bool in_use, forked, has_stay_key;
static char load_error[256];

static ndb_cuda_result outcome(int code, int device, const char *call) {
  return (ndb_cuda_result){code, device, call};
}

#define CALL(device, name, ...) outcome((int)cu.name(__VA_ARGS__), device, #name)

static void note_fork(void) { forked = __atomic_load_n(&in_use, __ATOMIC_RELAXED); }

bool ndb_cuda_forked(void) { return forked; }

static ndb_cuda_result bind_library(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    snprintf(load_error, sizeof load_error, "%s", dlerror());
    return outcome(NDB_CUDA_NO_LIBRARY, 0, "dlopen");
  }
#define BIND(name, ...) *(void **)&cu.name = dlsym(library, #name);
#define REQUIRE(name, ...) BIND(name, ) if (!cu.name) return outcome(NDB_CUDA_NO_SYMBOL, 0, #name);
  NDB_CUDA_INNER_FUNCTIONS(REQUIRE)
  NDB_CUDA_FUNCTIONS(REQUIRE)
  NDB_CUDA_OPTIONAL_FUNCTIONS(BIND)
  return NDB_CUDA_OK;
}

static ndb_cuda_result start_driver(void) {
  static bool tried;
  static ndb_cuda_result bound;
  if (!tried) bound = bind_library();
  tried = true;
  NDB_CUDA_TRY(bound);
  NDB_CUDA_TRY(CALL(0, cuInit, 0));
  NDB_CUDA_TRY(CALL(0, cuDeviceGetCount, &slot_count));
  if (slot_count == 0) return outcome(NDB_CUDA_ERROR_NO_DEVICE, 0, "cuDeviceGetCount");
  slot *table = calloc((size_t)slot_count, sizeof *table);
  if (!table) return outcome(NDB_CUDA_ERROR_OUT_OF_MEMORY, 0, "calloc");
  __atomic_store_n(&slots, table, __ATOMIC_RELEASE);
  return NDB_CUDA_OK;
}

static void prepare(void) {
  pthread_atfork(NULL, NULL, note_fork);
  has_stay_key = pthread_key_create(&stay_key, NULL) == 0;
}

ndb_cuda_result ndb_cuda_load(int *count) {
  if (forked) return outcome(NDB_CUDA_FORKED, 0, "fork");
  ndb_cuda_result result = NDB_CUDA_OK;
  if (!__atomic_load_n(&slots, __ATOMIC_ACQUIRE)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    pthread_mutex_lock(&opening);
    __atomic_store_n(&in_use, true, __ATOMIC_RELAXED);
    if (!slots) result = start_driver();
    __atomic_store_n(&in_use, slots != NULL, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&opening);
  }
  *count = result.code ? 0 : slot_count;
  return result;
}

static ndb_cuda_result check_ordinal(int device) {
  int count;
  NDB_CUDA_TRY(ndb_cuda_load(&count));
  return outcome(device < 0 || device >= count ? NDB_CUDA_BAD_ORDINAL : 0, device, "cuDeviceGet");
}

ndb_cuda_result ndb_cuda_identify(int device, CUdevice *out) {
  NDB_CUDA_TRY(check_ordinal(device));
  return CALL(device, cuDeviceGet, out, device);
}

ndb_cuda_result ndb_cuda_in_use(int device, bool *out) {
  CUdevice handle;
  unsigned flags;
  int active;
  NDB_CUDA_TRY(ndb_cuda_identify(device, &handle));
  NDB_CUDA_TRY(CALL(device, cuDevicePrimaryCtxGetState, handle, &flags, &active));
  *out = active;
  return NDB_CUDA_OK;
}

typedef enum needs { LOADED, IN_STAY, IN_CONTEXT, RELAXED, CLEANUP } needs;

/* What a call changed about its thread. */
typedef struct visit {
  bool pushed, relaxed;
  CUstreamCaptureMode mode;
} visit;

static ndb_cuda_result enter_context(int device, CUcontext context, needs need, visit *v) {
  CUcontext current;
  NDB_CUDA_TRY(CALL(device, cuCtxGetCurrent, &current));
  if (current != context) {
    NDB_CUDA_TRY(CALL(device, cuCtxPushCurrent_v2, context));
    v->pushed = true;
  }
  if (need >= RELAXED) {
    v->mode = NDB_CU_STREAM_CAPTURE_MODE_RELAXED;
    NDB_CUDA_TRY(CALL(device, cuThreadExchangeStreamCaptureMode, &v->mode));
    v->relaxed = true;
  }
  return NDB_CUDA_OK;
}

/* Neither call can fail while the driver runs, and the caller's result matters more. */
static void leave(visit *v) {
  CUcontext popped;
  if (v->relaxed) cu.cuThreadExchangeStreamCaptureMode(&v->mode);
  if (v->pushed) cu.cuCtxPopCurrent_v2(&popped);
}

static ndb_cuda_result start_device(int device, ndb_cuda_device *d) {
  if (!d->context) {
    CUdevice handle;
    NDB_CUDA_TRY(ndb_cuda_identify(device, &handle));
    NDB_CUDA_TRY(CALL(device, cuDevicePrimaryCtxRetain, &d->context, handle));
  }
  visit v = {0};
  ndb_cuda_result result = enter_context(device, d->context, RELAXED, &v);
  if (!result.code) result = CALL(device, cuStreamCreate, &d->stream, NDB_CU_STREAM_NON_BLOCKING);
  leave(&v);
  return result;
}

ndb_cuda_result ndb_cuda_open(int device, ndb_cuda_device *out) {
  NDB_CUDA_TRY(check_ordinal(device));
  slot *s = &slots[device];
  if (!__atomic_load_n(&s->open, __ATOMIC_ACQUIRE)) {
    pthread_mutex_lock(&opening);
    ndb_cuda_result result = s->open ? NDB_CUDA_OK : start_device(device, &s->device);
    if (!result.code) __atomic_store_n(&s->open, true, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&opening);
    NDB_CUDA_TRY(result);
  }
  *out = s->device;
  return NDB_CUDA_OK;
}

/* The context of this thread's innermost stay, or 0. */
static CUcontext staying(void) {
  return has_stay_key ? (CUcontext)pthread_getspecific(stay_key) : 0;
}

/* If it fails, the thread has never had a stay, and goes on asking for its context. */
static void note_stay(CUcontext context) {
  if (has_stay_key) pthread_setspecific(stay_key, (void *)context);
}

ndb_cuda_result ndb_cuda_begin_stay(int device, CUcontext *outer) {
  ndb_cuda_device d;
  NDB_CUDA_TRY(ndb_cuda_open(device, &d));
  NDB_CUDA_TRY(CALL(device, cuCtxPushCurrent_v2, d.context));
  *outer = staying();
  note_stay(d.context);
  return NDB_CUDA_OK;
}

void ndb_cuda_end_stay(CUcontext outer) {
  note_stay(outer);
  leave(&(visit){.pushed = true});
}

static ndb_cuda_result enter(int device, needs need, visit *v) {
  if (need == LOADED) return check_ordinal(device);
  ndb_cuda_device d;
  NDB_CUDA_TRY(ndb_cuda_open(device, &d));
  if (need == IN_STAY && staying() == d.context) return NDB_CUDA_OK;
  ndb_cuda_result result = enter_context(device, d.context, need, v);
  return result.code && need == CLEANUP ? enter_context(device, d.context, need, v) : result;
}

ndb_cuda_result ndb_cuda_enter(int device, bool *entered) {
  *entered = false;
  ndb_cuda_device d;
  CUcontext current;
  NDB_CUDA_TRY(ndb_cuda_open(device, &d));
  NDB_CUDA_TRY(CALL(device, cuCtxGetCurrent, &current));
  /* The runtime gives a thread with no context that of device 0, and expects it to stay. */
  if (current == d.context || (!current && device == 0)) return NDB_CUDA_OK;
  NDB_CUDA_TRY(CALL(device, cuCtxPushCurrent_v2, d.context));
  *entered = true;
  return NDB_CUDA_OK;
}

void ndb_cuda_leave(bool entered) { leave(&(visit){.pushed = entered}); }

ndb_cuda_result ndb_cuda_run_relaxed(int device, void (*run)(void *), void *argument) {
  visit v = {0};
  ndb_cuda_result result = enter(device, RELAXED, &v);
  if (!result.code) run(argument);
  leave(&v);
  return result;
}

#define WRAPPER_BODY(name, arguments, need)                                                   \
  {                                                                                           \
    visit v = {0};                                                                            \
    ndb_cuda_result result = enter(device, need, &v);                                         \
    if (!result.code)                                                                         \
      result = outcome(cu.name ? (int)cu.name arguments : NDB_CUDA_NO_SYMBOL, device, #name); \
    leave(&v);                                                                                \
    return result;                                                                            \
  }
#define WRAPPER(name, parameters, arguments, need) \
  ndb_cuda_result ndb_##name NDB_CUDA_AFTER_DEVICE parameters WRAPPER_BODY(name, arguments, need)

/* clang-format off */
NDB_CUDA_FUNCTIONS(WRAPPER)
NDB_CUDA_OPTIONAL_FUNCTIONS(WRAPPER)
ndb_cuda_result ndb_cuCtxSynchronize(int device) WRAPPER_BODY(cuCtxSynchronize, (), RELAXED)

/* The reason why this machine has no CUDA, if that is what a code means. */
static const char *absence(int code) {
  /* clang-format on */
  switch (code) {
    case NDB_CUDA_NO_LIBRARY:
      return load_error;
    case NDB_CUDA_ERROR_STUB_LIBRARY:
      return "libcuda.so.1 is the toolkit's stub, not the driver: check LD_LIBRARY_PATH";
    case NDB_CUDA_ERROR_NO_DEVICE:
      return "the driver sees no device: check CUDA_VISIBLE_DEVICES";
    case NDB_CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case NDB_CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return "libcuda.so.1 does not match the kernel's driver or the device";
  }
  return NULL;
}

bool ndb_cuda_absent(ndb_cuda_result result) { return absence(result.code) != NULL; }

ndb_status ndb_cuda_explain(ndb_cuda_result result, char *text, size_t capacity) {
  const char *name = "an unknown error", *meaning = absence(result.code);
  if (meaning) {
    snprintf(text, capacity, "CUDA is not available: %s", meaning);
    return NDB_ERR_DEVICE;
  }
  switch (result.code) {
    case NDB_CUDA_NO_SYMBOL:
      snprintf(text, capacity, "the CUDA driver is too old: it has no %s", result.call);
      return NDB_ERR_DEVICE;
    case NDB_CUDA_BAD_ORDINAL:
      snprintf(text, capacity, "there is no cuda:%d: the number of CUDA devices is %d",
               result.device, slot_count);
      return NDB_ERR_DEVICE;
    case NDB_CUDA_FORKED:
    case NDB_CUDA_ERROR_NOT_INITIALIZED:
      snprintf(text, capacity,
               "CUDA cannot run in a child forked after its first use: spawn the process instead");
      return NDB_ERR_DEVICE;
    case NDB_CUDA_CAPTURING:
      snprintf(text, capacity, "the stream on cuda:%d is being captured into a graph",
               result.device);
      return NDB_ERR_DEVICE;
  }
  const char *found;
  if (cu.cuGetErrorName((CUresult)result.code, &found) == 0) name = found;
  meaning = cu.cuGetErrorString((CUresult)result.code, &found) == 0 ? found : "no description";
  snprintf(text, capacity, "%s on cuda:%d: %s (%d): %s", result.call, result.device, name,
           result.code, meaning);
  return result.code == NDB_CUDA_ERROR_OUT_OF_MEMORY ? NDB_ERR_OUT_OF_MEMORY : NDB_ERR_DEVICE;
}
