/* ndbridge_cuda.h, on the simulated driver or a real one. */
#include <dlfcn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../c/check.h"
#include "ndbridge_cuda.h"

enum { LENGTH = 64, LEGACY = 1 };
static const ndb_device gpu = {NDB_CUDA, 0}, pinned = {NDB_CUDA_HOST, 0};
static const ndb_dtype int32 = {NDB_INT, 32, 1};

/* The layout of DLManagedTensor. */
struct DLManagedTensor {
  ndb_tensor tensor;
  void *context;
  void (*deleter)(struct DLManagedTensor *);
};

/* The layout of DLManagedTensorVersioned. */
struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void *context;
  void (*deleter)(struct DLManagedTensorVersioned *);
  uint64_t flags;
  ndb_tensor tensor;
};

#define DRIVER(name, type, ...) \
  REQUIRE(((__typeof__(type) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))(__VA_ARGS__) == 0)

static ndb_array *filled(ndb_device device, int32_t value) {
  ndb_array *array;
  OK(ndb_array_empty((int64_t[]){LENGTH}, 1, int32, device, &array));
  OK(ndb_array_fill(array, &value, int32));
  OK(ndb_cuda_array_synchronize(array));
  return array;
}

static int32_t *address(ndb_array *array) {
  ndb_tensor tensor;
  OK(ndb_array_tensor(array, &tensor));
  return tensor.data;
}

static int32_t last_value(ndb_array *array) {
  int32_t values[LENGTH];
  OK(ndb_array_copy_to_bytes(array, values, sizeof values));
  return values[LENGTH - 1];
}

/* Another library's work, which nothing orders. */
static void raw_write(ndb_cuda_stream stream, void *data, unsigned value) {
  DRIVER(cuMemsetD32Async, int(void *, unsigned, size_t, uintptr_t), data, value, LENGTH, stream);
}

static int32_t raw_read(ndb_cuda_stream stream, void *data) {
  int32_t value = -1;
  DRIVER(cuMemcpyDtoHAsync_v2, int(void *, void *, size_t, uintptr_t), &value, data, 4, stream);
  OK(ndb_cuda_stream_synchronize(0, stream));
  return value;
}

static void test_own_work(ndb_cuda_stream stream) {
  ndb_array *array = filled(gpu, 0), *host = filled(pinned, 0);
  OK(ndb_array_fill(array, &(int32_t){1}, int32));
  OK(ndb_cuda_stream_begin_use(0, stream, array));
  REQUIRE(raw_read(stream, address(array)) == 1);
  raw_write(stream, address(array), 2);
  OK(ndb_cuda_stream_end_use(0, stream, array));
  REQUIRE(last_value(array) == 2);
  OK(ndb_cuda_stream_copy(0, stream, host, array));
  ndb_array_release(array);
  OK(ndb_cuda_array_synchronize(host));
  REQUIRE(address(host)[LENGTH - 1] == 2);
  ndb_array_release(host);
}

static void test_events(ndb_cuda_stream stream) {
  ndb_array *array = filled(gpu, 0), *host = filled(pinned, 0);
  ndb_cuda_stream own;
  ndb_cuda_event event;
  OK(ndb_cuda_default_stream(0, &own));
  raw_write(stream, address(array), 3);
  OK(ndb_cuda_stream_record(0, stream, &event));
  OK(ndb_cuda_stream_wait(0, own, event));
  OK(ndb_cuda_event_close(0, event));
  OK(ndb_cuda_stream_copy(0, own, host, array));
  OK(ndb_cuda_stream_record(0, own, &event));
  OK(ndb_cuda_event_synchronize(0, event));
  OK(ndb_cuda_event_close(0, event));
  REQUIRE(address(host)[0] == 3);
  REQUIRE(ndb_cuda_stream_close(0, own) == NDB_ERR_ARGUMENT);
  ndb_array_release(array);
  ndb_array_release(host);
}

static void test_queries(ndb_cuda_stream stream) {
  ndb_array *array = filled(gpu, 0);
  ndb_cuda_event event;
  int stream_is_done, event_is_done;
  raw_write(stream, address(array), 1);
  OK(ndb_cuda_stream_record(0, stream, &event));
  OK(ndb_cuda_stream_is_done(0, stream, &stream_is_done));
  OK(ndb_cuda_event_is_done(0, event, &event_is_done));
  /* A real GPU may have finished by now. */
  if (dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cudasim_fail"))
    REQUIRE(!stream_is_done && !event_is_done);
  OK(ndb_cuda_stream_synchronize(0, stream));
  OK(ndb_cuda_stream_is_done(0, stream, &stream_is_done));
  OK(ndb_cuda_event_is_done(0, event, &event_is_done));
  REQUIRE(stream_is_done && event_is_done);
  OK(ndb_cuda_event_close(0, event));
  ndb_array_release(array);
}

static void count_deletion(struct DLManagedTensor *managed) { ++*(int *)managed->context; }

static void test_exchange(ndb_cuda_stream stream) {
  ndb_array *array = filled(gpu, 0), *other = filled(gpu, 0), *import;
  struct DLManagedTensor *exported;
  OK(ndb_array_fill(array, &(int32_t){4}, int32));
  OK(ndb_array_to_dlpack(array, &exported));
  REQUIRE(raw_read(LEGACY, exported->tensor.data) == 4);

  int deletions = 0;
  struct DLManagedTensor foreign = {exported->tensor, &deletions, count_deletion};
  raw_write(LEGACY, foreign.tensor.data, 5);
  OK(ndb_array_from_dlpack(&foreign, &import));
  OK(ndb_cuda_stream_copy(0, stream, other, import));
  ndb_array_release(import);
  REQUIRE(deletions == 0);
  REQUIRE(last_value(other) == 5);
  OK(ndb_cuda_trim());
  REQUIRE(deletions == 1);
  exported->deleter(exported);
  ndb_array_release(array);
  ndb_array_release(other);
}

static void test_versioned_export(void) {
  ndb_array *array = filled(gpu, 0);
  struct DLManagedTensorVersioned *exported;
  OK(ndb_array_fill(array, &(int32_t){7}, int32));
  OK(ndb_array_to_dlpack_versioned(array, &exported));
  REQUIRE(raw_read(LEGACY, exported->tensor.data) == 7);
  exported->deleter(exported);
  ndb_array_release(array);
}

static void test_refusals(void) {
  ndb_array *array = filled(gpu, 0), *host;
  ndb_cuda_stream stream;
  OK(ndb_array_to(array, (ndb_device){NDB_CPU, 0}, &host));
  REQUIRE(ndb_cuda_stream_begin_use(0, LEGACY, host) == NDB_ERR_DEVICE);
  REQUIRE(ndb_cuda_stream_end_use(0, LEGACY, host) == NDB_ERR_DEVICE);
  REQUIRE(ndb_cuda_stream_copy(0, LEGACY, host, host) == NDB_ERR_DEVICE);
  REQUIRE(ndb_cuda_event_is_done(0, 0, &(int){0}) == NDB_ERR_ARGUMENT);
  REQUIRE(ndb_cuda_array_synchronize(NULL) == NDB_ERR_ARGUMENT);
  REQUIRE(ndb_cuda_new_stream(99, &stream) == NDB_ERR_DEVICE);
  REQUIRE(strstr(ndb_last_error(), "no cuda:99"));
  if (fork() == 0) {
    REQUIRE(ndb_cuda_array_synchronize(array) == NDB_ERR_DEVICE &&
            strstr(ndb_last_error(), "spawn"));
    ndb_array_release(array);
    _exit(0);
  }
  int status;
  REQUIRE(wait(&status) > 0 && status == 0);
  ndb_array_release(array);
  ndb_array_release(host);
}

/* ---- Faults, on the simulated driver ---- */

typedef struct belongings {
  ndb_array *source, *array, *host, *import;
  ndb_cuda_stream stream;
  ndb_cuda_event event;
} belongings;

#define TRY(call)               \
  do {                          \
    ndb_status status = (call); \
    if (status) return status;  \
  } while (0)

/* Calls everything that reaches the driver. If it succeeds, its values were right. */
static ndb_status tour(belongings *b) {
  const int64_t shape[] = {LENGTH};
  ndb_cuda_device_info info;
  struct DLManagedTensor *managed;
  TRY(ndb_cuda_read_device_info(0, &info, sizeof info));
  TRY(ndb_cuda_new_stream(0, &b->stream));
  TRY(ndb_array_empty(shape, 1, int32, gpu, &b->source));
  TRY(ndb_array_empty(shape, 1, int32, pinned, &b->host));
  TRY(ndb_array_fill(b->source, &(int32_t){6}, int32));
  TRY(ndb_array_to(b->source, (ndb_device){NDB_CUDA, 1}, &b->array));
  TRY(ndb_cuda_stream_begin_use(0, b->stream, b->source));
  TRY(ndb_cuda_stream_end_use(0, b->stream, b->source));
  TRY(ndb_array_to_dlpack(b->source, &managed));
  TRY(ndb_array_from_dlpack(managed, &b->import));
  TRY(ndb_cuda_stream_copy(0, b->stream, b->host, b->import));
  TRY(ndb_cuda_stream_record(0, b->stream, &b->event));
  TRY(ndb_cuda_stream_wait(0, LEGACY, b->event));
  TRY(ndb_cuda_event_is_done(0, b->event, &(int){0}));
  TRY(ndb_cuda_stream_is_done(0, b->stream, &(int){0}));
  TRY(ndb_cuda_event_synchronize(0, b->event));
  TRY(ndb_cuda_stream_synchronize(0, b->stream));
  TRY(ndb_cuda_array_synchronize(b->array));
  REQUIRE(address(b->host)[LENGTH - 1] == 6);
  return NDB_OK;
}

static ndb_status tour_and_tidy(void) {
  belongings b = {0};
  ndb_status status = tour(&b);
  REQUIRE(!status || (status == NDB_ERR_DEVICE && strstr(ndb_last_error(), "(719)")));
  ndb_array *arrays[] = {b.source, b.array, b.host, b.import};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) ndb_array_release(arrays[i]);
  /* What these fail to do shows in the driver's counts. */
  ndb_cuda_event_close(0, b.event);
  if (b.stream) ndb_cuda_stream_close(0, b.stream);
  ndb_cuda_trim();
  return status;
}

static void test_a_fault_at_every_driver_call(void *driver) {
  void (*fail)(long nth, int code) = dlsym(driver, "cudasim_fail");
  long (*count)(const char *what) = dlsym(driver, "cudasim_count");
  const char *(*violations)(void) = dlsym(driver, "cudasim_finish");
  REQUIRE(!*violations());
  OK(tour_and_tidy());
  long streams = count("streams"), failures = 0;
  for (long call = 1, reached = 1; reached; call++) {
    long before = count("calls");
    fail(call, 719);
    failures += tour_and_tidy() != NDB_OK;
    reached = count("calls") - before >= call;
    fail(0, 0);
    OK(ndb_cuda_trim());
    REQUIRE(!*violations() && nothing_is_live());
    REQUIRE(count("allocations") == 0 && count("contexts") == 0 && count("streams") == streams);
  }
  REQUIRE(failures > 100);
}

int main(void) {
  int32_t count;
  ndb_cuda_device_info info;
  OK(ndb_cuda_device_count(&count));
  OK(ndb_cuda_read_device_info(0, &info, sizeof info));
  REQUIRE(count > 0 && info.free_bytes > 0);
  printf("%s, driver %d\n", info.name, info.driver_version);
  fflush(stdout);

  void *context;
  ndb_cuda_stream stream;
  OK(ndb_cuda_new_stream(0, &stream));
  DRIVER(cuDevicePrimaryCtxRetain, int(void **, int), &context, 0);
  DRIVER(cuCtxPushCurrent_v2, int(void *), context);
  test_own_work(stream);
  test_events(stream);
  test_queries(stream);
  test_exchange(stream);
  test_versioned_export();
  test_refusals();
  OK(ndb_cuda_stream_close(0, stream));
  OK(ndb_cuda_trim());
  REQUIRE(nothing_is_live());

  DRIVER(cuCtxPopCurrent_v2, int(void **), &context);
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (dlsym(driver, "cudasim_fail")) test_a_fault_at_every_driver_call(driver);
  return 0;
}
