// What is done in C, where Go would need many calls. An OrtStatus is NULL on success.
#pragma once

#include "ort.h"

enum { NDB_ORT_MAX_DIMS = 64 };

// ONNX Runtime's own allocator, and its description of host memory.
extern OrtAllocator *ndb_ort_default_allocator;
extern OrtMemoryInfo *ndb_ort_host;

// Finds the table, given OrtGetApiBase. It stays NULL if the release, which is returned, is too
// old.
const char *ndb_ort_find_table(void *get_api_base);

// The allocator of every session's host memory: see allocator.c.
OrtAllocator *ndb_ort_pooled_allocator(void);

// An input or an output of a run.
typedef struct {
  const char *name;
  OrtValue *value;
  bool is_plain;             // Whether the fields below hold: it is a tensor, and not of strings.
  const OrtMemoryInfo *gpu;  // Where it is or is to be, if not on the host.
  uintptr_t gpu_data;        // An input's address there.
  void *data;
  size_t bytes, ndim;
  ort_enum dtype;
  int64_t shape[NDB_ORT_MAX_DIMS];
} ndb_ort_tensor;

// Fills in the dtype, the data and the axes of t's value, and the shape if it fits.
OrtStatus *ndb_ort_describe(ndb_ort_tensor *t);

// The outputs follow the inputs in tensors. It makes the value of each plain input, and describes
// each plain output. On success the caller owns the outputs' values. It releases all others.
OrtStatus *ndb_ort_run(OrtSession *session, OrtRunOptions *options, bool on_gpu,
                       ndb_ort_tensor *tensors, size_t inputs, size_t outputs);

// The operator ndbridge.Call: see operator.c.
const OrtCustomOp *ndb_ort_call_operator(void);

// An input or an output of that operator. All of it lasts until the operator returns.
typedef struct {
  void *data;
  const int64_t *shape;
  size_t ndim;
  ort_enum dtype;
} ndb_ort_operand;

OrtStatus *ndb_ort_describe_operand(OrtValue *value, ndb_ort_operand *t);
OrtStatus *ndb_ort_allocate_output(OrtKernelContext *context, size_t index, const int64_t *shape,
                                   size_t ndim, ndb_ort_operand *t);
