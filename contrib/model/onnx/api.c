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

OrtStatus *ndb_ort_run(OrtSession *session, OrtRunOptions *options, ndb_ort_tensor *tensors,
                       size_t inputs, size_t outputs) {
  size_t all = inputs + outputs;
  const char *names[all + 1];
  OrtValue *values[all + 1];
  OrtStatus *status = NULL;
  for (size_t i = 0; i < all; i++) {
    ndb_ort_tensor *t = &tensors[i];
    names[i] = t->name, values[i] = t->value, t->value = NULL;
    if (i < inputs && t->is_plain && !status)
      status = ortCreateTensorWithDataAsOrtValue(ndb_ort_host, t->data, t->bytes, t->shape, t->ndim,
                                                 t->dtype, &values[i]);
  }
  if (!status)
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
