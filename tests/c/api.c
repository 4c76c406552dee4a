/* The C API as a C99 program uses and misuses it. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* Users bring their own dlpack.h. */
struct DLManagedTensor {
  ndb_tensor tensor;
  void *context;
  void (*deleter)(struct DLManagedTensor *);
};

static const ndb_dtype int32 = {NDB_INT, 32, 1}, float64 = {NDB_FLOAT, 64, 1};
static const ndb_device cpu = {NDB_CPU, 0};
static const int64_t shape[] = {2, 3};
static const int32_t values[] = {0, 1, 2, 3, 4, 5};

static ndb_array *counting(void) {
  ndb_array *array;
  OK(ndb_array_empty(shape, 2, int32, cpu, &array));
  OK(ndb_array_copy_from_bytes(array, values, sizeof values));
  return array;
}

static int shows(ndb_array *array, const char *want) {
  char *text;
  OK(ndb_array_string(array, &text));
  ndb_array_release(array);
  int same = strcmp(text, want) == 0;
  free(text);
  return same;
}

static void test_views_and_copies(void) {
  ndb_array *array = counting(), *view, *other;
  int contiguous;
  OK(ndb_array_transpose(array, (int64_t[]){1, 0}, 2, &view));
  OK(ndb_array_is_contiguous(view, &contiguous));
  REQUIRE(!contiguous);
  OK(ndb_array_contiguous(view, &other));
  REQUIRE(shows(other, "int32[3,2] on cpu [[0 3] [1 4] [2 5]]"));
  OK(ndb_array_zeros((int64_t[]){3, 2}, 2, float64, cpu, &other));
  OK(ndb_copy(other, view));
  REQUIRE(shows(other, "float64[3,2] on cpu [[0 3] [1 4] [2 5]]"));
  ndb_array_release(view);
  OK(ndb_array_slice(array, 1, 2, -1, -2, &view));
  OK(ndb_array_fill(view, &(double){9}, float64));
  ndb_array_release(view);
  OK(ndb_array_view(array, (int64_t[]){2}, 1, int32, 4, &view));
  OK(ndb_array_reshape(array, (int64_t[]){-1}, 1, &other));
  ndb_array_release(array);
  REQUIRE(shows(view, "int32[2] on cpu [1 9]"));
  REQUIRE(shows(other, "int32[6] on cpu [9 1 9 9 4 9]"));
}

static void test_read_only_views_and_their_clones(void) {
  ndb_array *array = counting(), *view, *clone;
  OK(ndb_array_as_read_only(array, &view));
  REQUIRE(ndb_array_fill(view, &values[1], int32) == NDB_ERR_READ_ONLY);
  OK(ndb_array_clone(view, &clone));
  OK(ndb_array_fill(array, &values[1], int32));
  ndb_array_release(array);
  REQUIRE(shows(view, "int32[2,3] on cpu (read-only) [[1 1 1] [1 1 1]]"));
  REQUIRE(shows(clone, "int32[2,3] on cpu [[0 1 2] [3 4 5]]"));
}

static void test_bad_arguments(void) {
  ndb_array *array = counting(), *out = array;
  ndb_tensor tensor;
  ndb_status null_arguments[] = {
      ndb_array_empty(NULL, 2, int32, cpu, &out),
      ndb_array_zeros(shape, 2, int32, cpu, NULL),
      ndb_array_from_ndalloc(NULL, shape, 2, int32, cpu, &out),
      ndb_array_from_ndalloc(&(ndb_ndalloc){0}, shape, 2, int32, cpu, &out),
      ndb_array_tensor(NULL, &tensor),
      ndb_array_tensor(array, NULL),
      ndb_array_flags(array, NULL),
      ndb_array_num_bytes(array, NULL),
      ndb_array_is_contiguous(array, NULL),
      ndb_array_string(array, NULL),
      ndb_array_as_read_only(NULL, &out),
      ndb_array_clone(array, NULL),
      ndb_array_view(NULL, shape, 2, int32, 0, &out),
      ndb_array_reshape(array, NULL, 1, &out),
      ndb_array_transpose(array, NULL, 2, &out),
      ndb_array_slice(array, 0, 0, 1, 1, NULL),
      ndb_array_astype(NULL, int32, &out),
      ndb_array_contiguous(NULL, &out),
      ndb_array_to(NULL, cpu, &out),
      ndb_copy(array, NULL),
      ndb_copy(NULL, array),
      ndb_array_fill(array, NULL, int32),
      ndb_array_copy_from_bytes(array, NULL, 24),
      ndb_array_copy_to_bytes(NULL, &tensor, 24),
      ndb_array_from_dlpack(NULL, &out),
      ndb_array_from_dlpack_versioned(NULL, &out),
      ndb_array_to_dlpack(array, NULL),
      ndb_array_to_dlpack_versioned(array, NULL),
      ndb_read_stats(NULL, sizeof(ndb_stats)),
  };
  for (size_t i = 0; i < sizeof null_arguments / sizeof *null_arguments; i++)
    REQUIRE(null_arguments[i] == NDB_ERR_ARGUMENT);
  REQUIRE(out == NULL && strstr(ndb_last_error(), "NULL"));
  REQUIRE(ndb_array_empty(shape, -1, int32, cpu, &out) == NDB_ERR_SHAPE);
  REQUIRE(ndb_array_empty((int64_t[]){-4}, 1, int32, cpu, &out) == NDB_ERR_SHAPE);
  REQUIRE(strstr(ndb_last_error(), "-4"));
  REQUIRE(ndb_array_empty(shape, 2, (ndb_dtype){0}, cpu, &out) == NDB_ERR_DTYPE);
  REQUIRE(ndb_array_empty(shape, 2, int32, (ndb_device){NDB_METAL, 0}, &out) == NDB_ERR_DEVICE);
  REQUIRE(ndb_array_empty((int64_t[]){1LL << 50}, 1, int32, cpu, &out) == NDB_ERR_OUT_OF_MEMORY);
  REQUIRE(ndb_array_copy_to_bytes(array, &tensor, (size_t)-1) == NDB_ERR_SHAPE);
  ndb_array_retain(NULL);
  ndb_array_release(NULL);
  ndb_array_release(array);
}

typedef struct tally {
  int allocs, frees;
  enum { WORK, FAIL, GIVE_NULL, CHANGE_SHAPE } mode;
} tally;

static ndb_status tally_alloc(void *context, ndb_tensor *tensor) {
  tally *t = context;
  if (t->mode == FAIL) return NDB_ERR_OUT_OF_MEMORY;
  if (t->mode != GIVE_NULL) tensor->data = calloc(1, 64);
  if (t->mode == CHANGE_SHAPE) tensor->shape[0]++;
  tensor->strides[0] = 4;
  t->allocs++;
  return NDB_OK;
}

static void tally_free(void *context, ndb_tensor *tensor) {
  REQUIRE(tensor->ndim == 2 && tensor->strides[0] == 4);
  free(tensor->data);
  __atomic_fetch_add(&((tally *)context)->frees, 1, __ATOMIC_SEQ_CST);
}

static ndb_status make_tallied(tally *t, ndb_array **out) {
  return ndb_array_from_ndalloc(&(ndb_ndalloc){tally_alloc, tally_free, t}, shape, 2, int32, cpu,
                                out);
}

static void test_callbacks_free_once(void) {
  const ndb_status want[] = {NDB_OK, NDB_ERR_OUT_OF_MEMORY, NDB_ERR_MALFORMED, NDB_ERR_MALFORMED};
  for (int mode = WORK; mode <= CHANGE_SHAPE; mode++) {
    tally t = {0, 0, mode};
    ndb_array *array;
    REQUIRE(make_tallied(&t, &array) == want[mode]);
    ndb_array_release(array);
    REQUIRE(t.allocs == (mode != FAIL) && t.frees == t.allocs);
  }
}

static void count_deletion(struct DLManagedTensor *managed) { ++*(int *)managed->context; }

static void test_import_deletes_once(void) {
  int deletions = 0;
  struct DLManagedTensor managed = {
      {(void *)values, cpu, 1, int32, (int64_t[]){2}, NULL, 8}, &deletions, count_deletion};
  ndb_array *array, *view;
  OK(ndb_array_from_dlpack(&managed, &array));
  OK(ndb_array_slice(array, 0, 1, 2, 1, &view));
  ndb_array_release(array);
  REQUIRE(deletions == 0 && shows(view, "int32[1] on cpu [3]") && deletions == 1);
  REQUIRE(ndb_array_from_dlpack(&managed, NULL) == NDB_ERR_ARGUMENT && deletions == 2);
  managed.tensor.ndim = 65;
  REQUIRE(ndb_array_from_dlpack(&managed, &array) == NDB_ERR_MALFORMED && deletions == 3);
}

static void test_round_trips_do_not_nest(void) {
  ndb_array *array = counting(), *back;
  struct DLManagedTensorVersioned *managed;
  OK(ndb_array_to_dlpack_versioned(array, &managed));
  OK(ndb_array_from_dlpack_versioned(managed, &back));
  REQUIRE(back == array);
  ndb_array_release(back);
  ndb_array_release(array);
}

static void *use_and_delete(void *argument) {
  struct DLManagedTensor *managed = argument;
  ndb_array *array, *view;
  REQUIRE(*ndb_last_error() == '\0');
  OK(ndb_array_from_dlpack(managed, &array));
  for (int i = 0; i < 2000; i++) {
    OK(ndb_array_transpose(array, NULL, 0, &view));
    OK(ndb_array_to_dlpack(view, &managed));
    ndb_array_release(view);
    managed->deleter(managed);
    OK(ndb_array_empty(shape, 2, int32, cpu, &view));
    ndb_array_release(view);
  }
  REQUIRE(ndb_array_slice(array, 5, 0, 1, 1, &view) == NDB_ERR_SHAPE);
  ndb_array_release(array);
  return NULL;
}

static void test_threads(void) {
  tally t = {0};
  ndb_array *array;
  pthread_t threads[4];
  OK(make_tallied(&t, &array));
  for (int i = 0; i < 4; i++) {
    struct DLManagedTensor *managed;
    OK(ndb_array_to_dlpack(array, &managed));
    REQUIRE(pthread_create(&threads[i], NULL, use_and_delete, managed) == 0);
  }
  ndb_array_release(array);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  REQUIRE(t.frees == 1);
}

static void test_forked_child(void) {
  tally t = {0};
  ndb_array *array, *other;
  OK(make_tallied(&t, &array));
  if (fork() == 0) {
    struct DLManagedTensor *managed;
    REQUIRE(ndb_array_empty(shape, 2, int32, cpu, &other) == NDB_ERR_FORKED);
    OK(ndb_array_to_dlpack(array, &managed));
    ndb_array_release(array);
    REQUIRE(*(int32_t *)managed->tensor.data == 0);
    managed->deleter(managed);
    _exit(t.frees);
  }
  int status;
  REQUIRE(wait(&status) > 0 && status == 0);
  ndb_array_release(array);
  REQUIRE(t.frees == 1);
}

int main(void) {
  REQUIRE(ndb_abi_version() == NDB_ABI_VERSION && strcmp(ndb_version(), NDB_VERSION) == 0);
  void (*tests[])(void) = {test_views_and_copies,
                           test_bad_arguments,
                           test_callbacks_free_once,
                           test_import_deletes_once,
                           test_threads,
                           test_round_trips_do_not_nest,
                           test_forked_child,
                           test_read_only_views_and_their_clones};
  for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
    tests[i]();
    REQUIRE(nothing_is_live());
  }
  puts("ok");
}
