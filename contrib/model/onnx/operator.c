// clang-format off
//go:build unix
// clang-format on

// ndbridge.Call, the one custom operator that stands for every Go operator: see operator.go.

#include "_cgo_export.h"
#include "api.h"

static const char *name(const OrtCustomOp *op) { return "Call"; }
static const char *on_cpu(const OrtCustomOp *op) { return NULL; }
static size_t one_list(const OrtCustomOp *op) { return 1; }
static ort_enum any_type(const OrtCustomOp *op, size_t i) {
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
}
static ort_enum variadic(const OrtCustomOp *op, size_t i) { return INPUT_OUTPUT_VARIADIC; }
static ort_signed_enum usual_memory(const OrtCustomOp *op, size_t i) { return OrtMemTypeDefault; }
static int zero(const OrtCustomOp *op) { return 0; }
static int one(const OrtCustomOp *op) { return 1; }

static OrtStatus *create(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info,
                         void **kernel) {
  return ndbOrtNewKernel((OrtKernelInfo *)info, (uintptr_t *)kernel);
}

static void destroy(void *kernel) { ndbOrtFreeKernel((uintptr_t)kernel); }

// Describing the inputs here saves a call from Go for each.
static OrtStatus *compute(void *kernel, OrtKernelContext *context) {
  size_t count;
  OrtStatus *status = ortKernelContext_GetInputCount(context, &count);
  if (status) return status;
  ndb_ort_operand inputs[count + 1];
  for (size_t i = 0; i < count; i++) {
    const OrtValue *value = NULL;
    if ((status = ortKernelContext_GetInput(context, i, &value))) return status;
    if ((status = ndb_ort_describe_operand((OrtValue *)value, &inputs[i]))) return status;
  }
  return ndbOrtCompute((uintptr_t)kernel, context, inputs, count);
}

OrtStatus *ndb_ort_describe_operand(OrtValue *value, ndb_ort_operand *t) {
  if (!value)
    return ortCreateStatus(ORT_FAIL, "a call of a Go operator lacks an input or an output");
  OrtStatus *status =
      ortGetTensorElementTypeAndShapeDataReference(value, &t->dtype, &t->shape, &t->ndim);
  return status ? status : ortGetTensorMutableData(value, &t->data);
}

OrtStatus *ndb_ort_allocate_output(OrtKernelContext *context, size_t index, const int64_t *shape,
                                   size_t ndim, ndb_ort_operand *t) {
  OrtValue *value = NULL;
  OrtStatus *status = ortKernelContext_GetOutput(context, index, shape, ndim, &value);
  return status ? status : ndb_ort_describe_operand(value, t);
}

const OrtCustomOp *ndb_ort_call_operator(void) {
  static const ndb_ort_custom_op call = {
      .version = 16,
      .GetName = name,
      .GetExecutionProviderType = on_cpu,
      .GetInputType = any_type,
      .GetInputTypeCount = one_list,
      .GetOutputType = any_type,
      .GetOutputTypeCount = one_list,
      .KernelDestroy = destroy,
      .GetInputCharacteristic = variadic,
      .GetOutputCharacteristic = variadic,
      .GetInputMemoryType = usual_memory,
      .GetVariadicInputMinArity = zero,
      .GetVariadicInputHomogeneity = zero,
      .GetVariadicOutputMinArity = one,
      .GetVariadicOutputHomogeneity = zero,
      .CreateKernelV2 = create,
      .KernelComputeV2 = compute,
  };
  return (const OrtCustomOp *)&call;
}
