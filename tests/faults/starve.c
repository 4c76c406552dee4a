/* Fails each malloc of a tour through the C API in turn, and prints how many it failed.
 * It needs the simulated CUDA driver. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../c/check.h"
#include "failing_malloc.h"
#include "ndbridge_cuda.h"
#include "private/block.h"

static const ndb_dtype int8 = {NDB_INT, 8, 1}, float32 = {NDB_FLOAT, 32, 1};
static const ndb_device cpu = {NDB_CPU, 0}, gpu = {NDB_CUDA, 0}, other_gpu = {NDB_CUDA, 1},
                        pinned = {NDB_CUDA_HOST, 0};
static int64_t shape[] = {40, 40}; /* Too large for the library to recycle. */
static int8_t elements[40 * 40];
static void *driver;
static int loans; /* Callback allocations and foreign tensors that have not come back. */

static ndb_status lend(void *context, ndb_tensor *tensor) {
  tensor->data = context;
  loans++;
  return NDB_OK;
}

static void take_back(void *context, ndb_tensor *tensor) {
  REQUIRE(tensor->data == context && loans-- > 0);
}

static void delete_foreign(ndb_versioned *managed) { take_back(elements, &managed->tensor); }

static struct DLManagedTensorVersioned *foreign(ndb_versioned *managed, uint32_t major) {
  *managed = (ndb_versioned){.major = major,
                             .deleter = delete_foreign,
                             .tensor = {elements, cpu, 2, int8, shape, NULL, 0}};
  loans++;
  return (struct DLManagedTensorVersioned *)managed;
}

static void allow_only_out_of_memory(ndb_status status, const void *result) {
  REQUIRE(status == NDB_OK || (status == NDB_ERR_OUT_OF_MEMORY && !result && *ndb_last_error()));
}

#define MAKE(function, out, ...)                      \
  do {                                                \
    ndb_status status_ = function(__VA_ARGS__, &out); \
    allow_only_out_of_memory(status_, out);           \
    if (status_) goto end;                            \
  } while (0)

static void tour_on_host(void) {
  ndb_array *a[15] = {0}, *refused;
  ndb_versioned good, bad;
  struct DLManagedTensor *legacy;
  struct DLManagedTensorVersioned *versioned;
  const ndb_ndalloc callbacks = {lend, take_back, elements};
  char *report = NULL, *text = NULL;

  REQUIRE(ndb_array_from_dlpack_versioned(foreign(&bad, 2), &refused) == NDB_ERR_MALFORMED);
  REQUIRE(*ndb_last_error());
  MAKE(ndb_array_zeros, a[0], shape, 2, float32, cpu);
  MAKE(ndb_array_from_ndalloc, a[1], &callbacks, shape, 2, int8, cpu);
  MAKE(ndb_array_from_dlpack_versioned, a[2], foreign(&good, 1));
  MAKE(ndb_array_transpose, a[3], a[2], NULL, 0);
  MAKE(ndb_array_contiguous, a[4], a[3]);
  MAKE(ndb_array_astype, a[5], a[3], float32);
  MAKE(ndb_array_slice, a[6], a[1], 0, 0, 40, 2);
  MAKE(ndb_array_view, a[7], a[0], shape, 1, int8, 4);
  MAKE(ndb_array_reshape, a[8], a[4], shape, 2);
  MAKE(ndb_array_to_dlpack, legacy, a[6]);
  MAKE(ndb_array_from_dlpack, a[9], legacy);
  MAKE(ndb_array_to_dlpack_versioned, versioned, a[3]);
  ((ndb_versioned *)versioned)->flags |= NDB_FLAG_READ_ONLY; /* So that it is not unwrapped. */
  MAKE(ndb_array_from_dlpack_versioned, a[10], versioned);
  MAKE(ndb_array_empty_shared, a[11], shape, 2, int8);
  MAKE(ndb_array_empty, a[12], shape, 2, int8, cpu);
  MAKE(ndb_array_clone, a[13], a[3]);
  MAKE(ndb_array_as_read_only, a[14], a[3]);
  MAKE(ndb_array_string, text, a[3]);
  allow_only_out_of_memory(ndb_copy(a[2], a[3]), NULL); /* They overlap. */
  ndb_status status = ndb_leak_report(&report);
  allow_only_out_of_memory(status, report);
end:
  free(report);
  free(text);
  for (size_t i = 0; i < sizeof a / sizeof *a; i++) ndb_array_release(a[i]);
}

static void tour_on_gpu(void) {
  ndb_array *a[7] = {0};
  struct DLManagedTensorVersioned *versioned;
  MAKE(ndb_array_zeros, a[0], shape, 2, float32, gpu);
  MAKE(ndb_array_empty, a[1], shape, 2, float32, pinned);
  MAKE(ndb_array_transpose, a[2], a[0], NULL, 0);
  MAKE(ndb_array_astype, a[3], a[2], int8);
  MAKE(ndb_array_to, a[4], a[2], other_gpu);
  MAKE(ndb_array_to_dlpack_versioned, versioned, a[4]);
  ((ndb_versioned *)versioned)->flags |= NDB_FLAG_READ_ONLY;
  MAKE(ndb_array_from_dlpack_versioned, a[5], versioned);
  MAKE(ndb_array_to, a[6], a[5], cpu);
  allow_only_out_of_memory(ndb_cuda_stream_copy(0, 0, a[1], a[2]), NULL);
end:
  for (size_t i = 0; i < sizeof a / sizeof *a; i++) ndb_array_release(a[i]);
}

/* Returns whether the tour got as far as the allocation that fails. */
static bool attempt(void (*tour)(void), long turn, bool keep_failing) {
  long failures = malloc_failures;
  malloc_keeps_failing = keep_failing;
  malloc_countdown = turn;
  tour();
  malloc_countdown = 0;
  if (tour == tour_on_gpu) {
    const char *(*violations)(void) = dlsym(driver, "cudasim_finish");
    long (*count)(const char *what) = dlsym(driver, "cudasim_count");
    OK(ndb_cuda_trim());
    REQUIRE(!*violations() && count("allocations") == 0 && count("contexts") == 0);
  }
  REQUIRE(loans == 0 && nothing_is_live());
  return malloc_failures > failures;
}

/* Returns how many allocations the tour makes. */
static long sweep(void (*tour)(void)) {
  long turn = 1;
  while (attempt(tour, turn, true) | attempt(tour, turn, false)) turn++;
  return turn - 1;
}

static int lowest_free_descriptor(void) {
  int descriptor = dup(STDERR_FILENO);
  close(descriptor);
  return descriptor;
}

static long sweep_later_use(void (*tour)(void)) {
  tour();
  malloc_any_thread = 1;
  /* A leak shows in every sweep; a thread or poller of Go's only in some. */
  for (int tries = 0;; tries++) {
    int descriptor = lowest_free_descriptor();
    long blocks = malloc_live_blocks, turns = sweep(tour);
    if (malloc_live_blocks <= blocks && lowest_free_descriptor() == descriptor) return turns;
    REQUIRE(tries < 10);
  }
}

enum { REACHED = 10, NOT_REACHED };

/* The first tour of a process starts the driver, and finds no spare fences to reuse. */
static int attempt_first_use(long turn) {
  bool reached = attempt(tour_on_gpu, turn, false);
  attempt(tour_on_gpu, 0, false);
  return reached ? REACHED : NOT_REACHED;
}

static long sweep_first_use(const char *program) {
  for (long turn = 1;; turn++) {
    char number[24];
    snprintf(number, sizeof number, "%ld", turn);
    if (fork() == 0) _exit(execl(program, program, number, NULL));
    int status;
    REQUIRE(wait(&status) > 0 && WIFEXITED(status));
    if (WEXITSTATUS(status) == NOT_REACHED) return turn - 1;
    REQUIRE(WEXITSTATUS(status) == REACHED);
  }
}

int main(int argc, char **argv) {
  /* Loaded ahead, since glibc may end the process if it runs out of memory meanwhile. */
  REQUIRE(driver = dlopen("libcuda.so.1", RTLD_NOW));
  if (argc > 1) return attempt_first_use(atol(argv[1]));
  long turns = sweep_first_use(argv[0]);
  OK(ndb_track_leaks(1)); /* So that the report has something to say. */
  turns += sweep_later_use(tour_on_host);
  turns += sweep_later_use(tour_on_gpu);
  printf("%ld\n", turns);
  return 0;
}
