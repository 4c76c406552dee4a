// clang-format off
//go:build unix
// clang-format on

#include "api.h"

#include <string.h>

void (*const *ndb_ort_table)(void);
OrtAllocator *ndb_ort_default_allocator;
OrtMemoryInfo *ndb_ort_host;

const char *ndb_ort_find_table(void *get_api_base) {
  const ndb_ort_api_base *base = ((const ndb_ort_api_base *(*)(void))get_api_base)();
  ndb_ort_table = base->GetApi(NDB_ORT_VERSION);
  return base->GetVersionString();
}

OrtStatus *ndb_ort_describe(ndb_ort_tensor *t) {
  const int64_t *shape;
  OrtStatus *status =
      ortGetTensorElementTypeAndShapeDataReference(t->value, &t->dtype, &shape, &t->ndim);
  if (status) return status;
  if (t->ndim > 0 && t->ndim <= NDB_ORT_MAX_DIMS) memcpy(t->shape, shape, t->ndim * sizeof *shape);
  return ortGetTensorMutableData(t->value, &t->data);
}

// A plain run would bring the outputs to the host.
static OrtStatus *run_bound(OrtSession *session, OrtRunOptions *options,
                            const ndb_ort_tensor *tensors, OrtValue **values, size_t inputs,
                            size_t outputs) {
  OrtIoBinding *binding = NULL;
  OrtStatus *status = ortCreateIoBinding(session, &binding);
  for (size_t i = 0; i < inputs + outputs && !status; i++) {
    const ndb_ort_tensor *t = &tensors[i];
    status = i < inputs ? ortBindInput(binding, t->name, values[i])
                        : ortBindOutputToDevice(binding, t->name, t->gpu ? t->gpu : ndb_ort_host);
  }
  OrtValue **results = NULL;
  if (!status) status = ortRunWithBinding(session, options, binding);
  if (!status)
    status = ortGetBoundOutputValues(binding, ndb_ort_default_allocator, &results, &outputs);
  if (results) {
    memcpy(values + inputs, results, outputs * sizeof *results);
    status = ortAllocatorFree(ndb_ort_default_allocator, results);
  }
  ortReleaseIoBinding(binding);
  return status;
}

OrtStatus *ndb_ort_run(OrtSession *session, OrtRunOptions *options, bool on_gpu,
                       ndb_ort_tensor *tensors, size_t inputs, size_t outputs) {
  size_t all = inputs + outputs;
  const char *names[all + 1];
  OrtValue *values[all + 1];
  OrtStatus *status = NULL;
  for (size_t i = 0; i < all; i++) {
    ndb_ort_tensor *t = &tensors[i];
    names[i] = t->name, values[i] = t->value, t->value = NULL;
    if (i < inputs && t->is_plain && !status)
      status = ortCreateTensorWithDataAsOrtValue(t->gpu ? t->gpu : ndb_ort_host,
                                                 t->gpu ? (void *)t->gpu_data : t->data, t->bytes,
                                                 t->shape, t->ndim, t->dtype, &values[i]);
  }
  if (!status && on_gpu)
    status = run_bound(session, options, tensors, values, inputs, outputs);
  else if (!status)
    status = ortRun(session, options, names, (const OrtValue **)values, inputs, names + inputs,
                    outputs, values + inputs);
  for (size_t i = inputs; i < all && !status; i++) {
    tensors[i].value = values[i];
    if (tensors[i].is_plain) status = ndb_ort_describe(&tensors[i]);
  }
  for (size_t i = 0; i < (status ? all : inputs); i++) {
    ortReleaseValue(values[i]);
    tensors[i].value = NULL;
  }
  return status;
}
