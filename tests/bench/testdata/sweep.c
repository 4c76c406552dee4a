/* The C side of tests/bench/sweep.py. */
#include <ndbridge.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INPUTS = 100 };

static const ndb_dtype float32 = {NDB_FLOAT, 32, 1}, float16 = {NDB_FLOAT, 16, 1},
                       int32 = {NDB_INT, 32, 1};
static const ndb_device cpu = {NDB_CPU, 0};
static const int64_t flat[] = {-1}, turn[] = {2, 0, 1};
static const float two = 2;

typedef struct input {
  ndb_array *a, *b;
  int64_t shape[3];
} input;

static input inputs[MAX_INPUTS];
static int input_count;

static ndb_status contiguous(const input *in, ndb_array **out) {
  ndb_array *turned = NULL;
  ndb_status status = ndb_array_transpose(in->a, turn, 3, &turned);
  if (!status) status = ndb_array_contiguous(turned, out);
  ndb_array_release(turned);
  return status;
}

static ndb_status round_trip(const input *in, ndb_array **out) {
  struct DLManagedTensorVersioned *managed;
  ndb_status status = ndb_array_to_dlpack_versioned(in->a, &managed);
  return status ? status : ndb_array_from_dlpack_versioned(managed, out);
}

static ndb_status to_shared(const input *in, ndb_array **out) {
  ndb_status status = ndb_array_empty_shared(in->shape, 3, float32, out);
  return status ? status : ndb_copy(*out, in->a);
}

/* Replaces the inputs with arrays of these shapes, of three lengths each. */
int prepare(const int64_t *shapes, int count) {
  for (input *in = inputs; in < inputs + input_count; in++)
    ndb_array_release(in->a), ndb_array_release(in->b);
  if ((input_count = count) > MAX_INPUTS) return 1;
  for (input *in = inputs; in < inputs + count; in++, shapes += 3) {
    memcpy(in->shape, shapes, sizeof in->shape);
    if (ndb_array_empty(shapes, 3, float32, cpu, &in->a) || ndb_array_fill(in->a, &two, float32) ||
        ndb_array_clone(in->a, &in->b))
      return 1;
  }
  return 0;
}

/* Applies an operation to each input, and frees the results at the end of each round. */
#define OPERATION(name, call)                                                \
  if (strcmp(operation, name) == 0) {                                        \
    for (int round = 0; round < rounds; round++) {                           \
      ndb_array *results[MAX_INPUTS] = {0}, **out = results;                 \
      for (const input *in = inputs; in < inputs + input_count; in++, out++) \
        if (call) fprintf(stderr, "%s\n", ndb_last_error()), abort();        \
      while (out > results) ndb_array_release(*--out);                       \
    }                                                                        \
    return 0;                                                                \
  }

/* Returns 1 if C does not offer the operation. */
int run(const char *operation, int rounds) {
  OPERATION("empty", ndb_array_empty(in->shape, 3, float32, cpu, out))
  OPERATION("zeros", ndb_array_zeros(in->shape, 3, float32, cpu, out))
  OPERATION("fill", ndb_array_fill(in->b, &two, float32))
  OPERATION("slice", ndb_array_slice(in->a, 1, 1, in->shape[1], 1, out))
  OPERATION("reshape", ndb_array_reshape(in->a, flat, 1, out))
  OPERATION("transpose", ndb_array_transpose(in->a, turn, 3, out))
  OPERATION("view", ndb_array_view(in->a, in->shape, 3, int32, 0, out))
  OPERATION("to", ndb_array_to(in->a, cpu, out))
  OPERATION("copy", ndb_copy(in->b, in->a))
  OPERATION("read-only", ndb_array_as_read_only(in->a, out))
  OPERATION("clone", ndb_array_clone(in->a, out))
  OPERATION("contiguous", contiguous(in, out))
  OPERATION("astype", ndb_array_astype(in->a, float16, out))
  OPERATION("round trip", round_trip(in, out))
  OPERATION("to_shared", to_shared(in, out))
  return 1;
}
