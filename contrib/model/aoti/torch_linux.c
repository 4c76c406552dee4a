#include "torch.h"

#include <stdio.h>
#include <string.h>

enum { DEVICE_CPU = 0 };

ndb_aoti_torch ndb_aoti_libtorch;
static const ndb_aoti_torch *const torch = &ndb_aoti_libtorch;

int32_t ndb_aoti_dtype(void *function) { return ((int32_t (*)(void))function)(); }

static int fail(char *message, const char *text) {
  snprintf(message, NDB_AOTI_MESSAGE_SIZE, "%s", text ? text : "the model failed");
  return 1;
}

// The last error belongs to the thread, so it is read before the return to Go.
static int fail_in_model(const ndb_aoti_model *model, char *message) {
  const char *text = NULL;
  if (model->last_error) model->last_error(&text);
  return fail(message, text);
}

int ndb_aoti_default_threads(void) {
  // torch sets a thread's count when that thread first uses it. This is such a use.
  uint32_t count;
  if (torch->start_thread) torch->start_thread(&count);
  return torch->get_threads();
}

int ndb_aoti_create(ndb_aoti_model *model, size_t instances, size_t inputs, size_t outputs,
                    char *message) {
  if (model->create(&model->container, instances, "cpu", NULL))
    return fail_in_model(model, message);
  size_t taken = 0, given = 0;
  model->count_inputs(model->container, &taken);
  model->count_outputs(model->container, &given);
  if (taken == inputs && given == outputs) return 0;
  model->destroy(model->container);
  return fail(message, "the model's description does not match its code");
}

void ndb_aoti_destroy(const ndb_aoti_model *model) { model->destroy(model->container); }

void ndb_aoti_release(void *handle) {
  if (handle) torch->release(handle);
}

static int describe(ndb_aoti_tensor *t, void *handle) {
  int64_t *shape, *strides;
  if (!(t->handle = handle)) return 0;
  if (torch->get_data(handle, &t->data) || torch->get_dtype(handle, &t->dtype) ||
      torch->get_ndim(handle, &t->ndim) || t->ndim > NDB_AOTI_MAX_DIMS ||
      torch->get_shape(handle, &shape) || torch->get_strides(handle, &strides))
    return 1;
  for (int64_t i = 0; i < t->ndim; i++) t->shape[i] = shape[i], t->strides[i] = strides[i];
  return 0;
}

static void release_all(void **handles, size_t count) {
  for (size_t i = 0; i < count; i++) ndb_aoti_release(handles[i]);
}

// A model gives one handle for a tensor that it returns twice. Each output needs its own memory.
static int separate(void **results, size_t count) {
  int failed = 0;
  for (size_t later = 1; later < count; later++)
    for (size_t i = 0; i < later && results[later]; i++)
      if (results[i] == results[later]) {
        results[later] = NULL;
        failed |= torch->clone(results[i], &results[later]);
      }
  return failed;
}

int ndb_aoti_run(const ndb_aoti_model *model, bool with_team, ndb_aoti_tensor *tensors,
                 size_t inputs, size_t outputs, char *message) {
  void *handles[inputs + outputs + 1], **results = handles + inputs;
  memset(handles, 0, sizeof handles);
  for (size_t i = 0; i < inputs; i++) {
    const ndb_aoti_tensor *t = &tensors[i];
    if (torch->from_blob(t->data, t->ndim, t->shape, t->strides, 0, t->dtype, DEVICE_CPU, 0,
                         &handles[i])) {
      release_all(handles, i);
      return fail(message, "torch refused an input");
    }
  }
  int threads = ndb_aoti_default_threads();
  if (!with_team) torch->set_threads(1);
  // The run takes the inputs' handles, even if it fails.
  int failed = model->run(model->container, handles, inputs, results, outputs, NULL, NULL) &&
               fail_in_model(model, message);
  if (separate(results, outputs) && !failed)
    failed = fail(message, "an output could not be copied");
  torch->set_threads(threads);
  for (size_t i = 0; i < outputs && !failed; i++)
    if (describe(&tensors[inputs + i], results[i]))
      failed = fail(message, "an output is not a dense tensor of at most 64 axes");
  if (failed) release_all(results, outputs);
  return failed;
}
