// Compiles only if onnx/ort.h agrees with ONNX Runtime's own header.
#include <stddef.h>

#include "onnxruntime_c_api.h"

#define CONSTANT(name, value) _Static_assert(name == value, #name);
#if ORT_API_VERSION >= 31
#define LATER_CONSTANT(version, name, value) CONSTANT(name, value)
#else
#define LATER_CONSTANT(version, name, value) _Static_assert(version > ORT_API_VERSION, #name);
#endif
#define FUNCTION(place, result, name, ...)                                                    \
  _Static_assert(offsetof(OrtApi, name) == place * sizeof(void *), "place of " #name);        \
  _Static_assert(                                                                             \
      __builtin_types_compatible_p(__typeof__(((OrtApi *)0)->name), result (*)(__VA_ARGS__)), \
      "type of " #name);

#include "../onnx/ort.h"

#define FIELD(ours, theirs, name) \
  _Static_assert(offsetof(ours, name) == offsetof(theirs, name), "place of " #name);

_Static_assert(NDB_ORT_VERSION <= ORT_API_VERSION, "version");
FIELD(ndb_ort_api_base, OrtApiBase, GetApi)
FIELD(ndb_ort_api_base, OrtApiBase, GetVersionString)
FIELD(ndb_ort_allocator, OrtAllocator, Alloc)
FIELD(ndb_ort_allocator, OrtAllocator, Free)
FIELD(ndb_ort_allocator, OrtAllocator, Info)
FIELD(ndb_ort_allocator, OrtAllocator, Reserve)
FIELD(ndb_ort_custom_op, OrtCustomOp, CreateKernel)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetName)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetExecutionProviderType)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetInputType)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetInputTypeCount)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetOutputType)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetOutputTypeCount)
FIELD(ndb_ort_custom_op, OrtCustomOp, KernelCompute)
FIELD(ndb_ort_custom_op, OrtCustomOp, KernelDestroy)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetInputCharacteristic)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetOutputCharacteristic)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetInputMemoryType)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetVariadicInputMinArity)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetVariadicInputHomogeneity)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetVariadicOutputMinArity)
FIELD(ndb_ort_custom_op, OrtCustomOp, GetVariadicOutputHomogeneity)
FIELD(ndb_ort_custom_op, OrtCustomOp, CreateKernelV2)
FIELD(ndb_ort_custom_op, OrtCustomOp, KernelComputeV2)
