// Calls into libtorch and into a model's library, both through their stable C interfaces.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { NDB_AOTI_MAX_DIMS = 64, NDB_AOTI_MESSAGE_SIZE = 1024 };

// Functions of libtorch. Go fills in their addresses.
typedef struct {
  int32_t (*from_blob)(void *data, int64_t ndim, const int64_t *shape, const int64_t *strides,
                       int64_t offset, int32_t dtype, int32_t device, int32_t ordinal, void **out);
  int32_t (*get_data)(void *tensor, void **data);
  int32_t (*get_dtype)(void *tensor, int32_t *dtype);
  int32_t (*get_ndim)(void *tensor, int64_t *ndim);
  int32_t (*get_shape)(void *tensor, int64_t **shape);
  int32_t (*get_strides)(void *tensor, int64_t **strides);
  int32_t (*release)(void *tensor);
  int32_t (*clone)(void *tensor, void **copy);
  int (*get_threads)(void);  // OpenMP's, for the calling thread.
  void (*set_threads)(int count);
  int32_t (*start_thread)(uint32_t *count);  // May be NULL.
} ndb_aoti_torch;

extern ndb_aoti_torch ndb_aoti_libtorch;

// Functions of a model's library, which Go fills in too, and the container that they made.
typedef struct {
  int32_t (*create)(void **container, size_t instances, const char *device, const char *folder);
  int32_t (*run)(void *container, void **inputs, size_t input_count, void **outputs,
                 size_t output_count, void *stream, void *proxy_executor);
  int32_t (*destroy)(void *container);
  int32_t (*count_inputs)(void *container, size_t *count);
  int32_t (*count_outputs)(void *container, size_t *count);
  int32_t (*last_error)(const char **message);
  void *container;
} ndb_aoti_model;

// An input that Go describes, or an output that ndb_aoti_run describes.
typedef struct {
  void *handle;  // Of an output. NULL where the model returns None.
  void *data;
  int32_t dtype;
  int64_t ndim, shape[NDB_AOTI_MAX_DIMS], strides[NDB_AOTI_MAX_DIMS];
} ndb_aoti_tensor;

int32_t ndb_aoti_dtype(void *function);

// The size of the team that OpenMP gives the calling thread.
int ndb_aoti_default_threads(void);

// These two return zero, or else write a message.
int ndb_aoti_create(ndb_aoti_model *model, size_t instances, size_t inputs, size_t outputs,
                    char *message);
// The outputs follow the inputs in tensors. On success the caller owns each output's handle.
int ndb_aoti_run(const ndb_aoti_model *model, bool with_team, ndb_aoti_tensor *tensors,
                 size_t inputs, size_t outputs, char *message);

void ndb_aoti_release(void *handle);
void ndb_aoti_destroy(const ndb_aoti_model *model);
