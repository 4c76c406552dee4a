// The part of ONNX Runtime's C API that we use, as of its version 24. The API is a table of
// functions that only ever grows. FUNCTION(place, result, Name, ...) defines ortName, which calls
// one.
//
// testdata/check_api.c redefines the macros, and so checks every line against the real header.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// clang-format off
#ifndef FUNCTION
extern void (*const *ndb_ort_table)(void);

#define CONSTANT(name, value) enum { name = value };
#define LATER_CONSTANT(version, name, value) CONSTANT(name, value)
#define FUNCTION(place, result, name, ...) \
  static inline result ort##name(EACH(PARAMETER, __VA_ARGS__)) { \
    return ((result (*)(__VA_ARGS__))ndb_ort_table[place])(EACH(ARGUMENT, __VA_ARGS__)); \
  }

#define PARAMETER(type, name) type name
#define ARGUMENT(type, name) name
#define EACH(f, ...) NINTH(__VA_ARGS__, EACH8, EACH7, EACH6, EACH5, EACH4, EACH3, EACH2, EACH1, )(f, __VA_ARGS__)
#define NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define EACH1(f, type) f(type, p1)
#define EACH2(f, type, ...) f(type, p2), EACH1(f, __VA_ARGS__)
#define EACH3(f, type, ...) f(type, p3), EACH2(f, __VA_ARGS__)
#define EACH4(f, type, ...) f(type, p4), EACH3(f, __VA_ARGS__)
#define EACH5(f, type, ...) f(type, p5), EACH4(f, __VA_ARGS__)
#define EACH6(f, type, ...) f(type, p6), EACH5(f, __VA_ARGS__)
#define EACH7(f, type, ...) f(type, p7), EACH6(f, __VA_ARGS__)
#define EACH8(f, type, ...) f(type, p8), EACH7(f, __VA_ARGS__)
#endif

#define OPAQUE(name) typedef struct name name;
OPAQUE(OrtAllocator) OPAQUE(OrtEnv) OPAQUE(OrtMapTypeInfo) OPAQUE(OrtMemoryInfo) OPAQUE(OrtModelMetadata)
OPAQUE(OrtOptionalTypeInfo) OPAQUE(OrtRunOptions) OPAQUE(OrtSequenceTypeInfo) OPAQUE(OrtSession) OPAQUE(OrtSessionOptions)
OPAQUE(OrtStatus) OPAQUE(OrtTensorTypeAndShapeInfo) OPAQUE(OrtTypeInfo) OPAQUE(OrtValue)
OPAQUE(OrtCUDAProviderOptionsV2) OPAQUE(OrtIoBinding)
OPAQUE(OrtApi) OPAQUE(OrtCustomOp) OPAQUE(OrtCustomOpDomain) OPAQUE(OrtKernelContext) OPAQUE(OrtKernelInfo)

// What stands for the API's enums: those with no negative member, and the others.
typedef unsigned ort_enum;
typedef int ort_signed_enum;

enum { NDB_ORT_VERSION = 24 };

typedef struct {
  void (*const *(*GetApi)(uint32_t version))(void);
  const char *(*GetVersionString)(void);
} ndb_ort_api_base;

// An OrtAllocator of version 18.
typedef struct {
  uint32_t version;
  void *(*Alloc)(OrtAllocator *, size_t);
  void (*Free)(OrtAllocator *, void *);
  const OrtMemoryInfo *(*Info)(const OrtAllocator *);
  void *(*Reserve)(OrtAllocator *, size_t);
} ndb_ort_allocator;

// An OrtCustomOp of version 16.
typedef struct {
  uint32_t version;
  void *(*CreateKernel)(const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *);
  const char *(*GetName)(const OrtCustomOp *);
  const char *(*GetExecutionProviderType)(const OrtCustomOp *);
  ort_enum (*GetInputType)(const OrtCustomOp *, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp *);
  ort_enum (*GetOutputType)(const OrtCustomOp *, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp *);
  void (*KernelCompute)(void *, OrtKernelContext *);
  void (*KernelDestroy)(void *);
  ort_enum (*GetInputCharacteristic)(const OrtCustomOp *, size_t);
  ort_enum (*GetOutputCharacteristic)(const OrtCustomOp *, size_t);
  ort_signed_enum (*GetInputMemoryType)(const OrtCustomOp *, size_t);
  int (*GetVariadicInputMinArity)(const OrtCustomOp *);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp *);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp *);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp *);
  OrtStatus *(*CreateKernelV2)(const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *, void **);
  OrtStatus *(*KernelComputeV2)(void *, OrtKernelContext *);
} ndb_ort_custom_op;

CONSTANT(ORT_FAIL, 1)
CONSTANT(INPUT_OUTPUT_VARIADIC, 2)
CONSTANT(ORT_LOGGING_LEVEL_ERROR, 3)
CONSTANT(OrtDeviceAllocator, 0)
CONSTANT(OrtMemTypeDefault, 0)
CONSTANT(OrtMemoryInfoDeviceType_GPU, 1)

CONSTANT(ONNX_TYPE_TENSOR, 1)
CONSTANT(ONNX_TYPE_SEQUENCE, 2)
CONSTANT(ONNX_TYPE_MAP, 3)
CONSTANT(ONNX_TYPE_OPTIONAL, 6)

CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, 0)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, 1)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, 2)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, 3)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, 4)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, 5)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, 6)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, 7)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, 8)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, 9)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, 10)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, 11)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32, 12)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64, 13)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64, 14)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128, 15)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, 16)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN, 17)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ, 18)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2, 19)
CONSTANT(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ, 20)
LATER_CONSTANT(31, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0, 26)

FUNCTION(0, OrtStatus *, CreateStatus, ort_enum, const char *)
FUNCTION(2, const char *, GetErrorMessage, const OrtStatus *)
FUNCTION(3, OrtStatus *, CreateEnv, ort_enum, const char *, OrtEnv **)
FUNCTION(6, OrtStatus *, DisableTelemetryEvents, const OrtEnv *)
FUNCTION(7, OrtStatus *, CreateSession, const OrtEnv *, const char *, const OrtSessionOptions *, OrtSession **)
FUNCTION(8, OrtStatus *, CreateSessionFromArray, const OrtEnv *, const void *, size_t, const OrtSessionOptions *, OrtSession **)
FUNCTION(9, OrtStatus *, Run, OrtSession *, const OrtRunOptions *, const char *const *, const OrtValue *const *, size_t, const char *const *, size_t, OrtValue **)
FUNCTION(10, OrtStatus *, CreateSessionOptions, OrtSessionOptions **)
FUNCTION(24, OrtStatus *, SetIntraOpNumThreads, OrtSessionOptions *, int)
FUNCTION(26, OrtStatus *, CreateCustomOpDomain, const char *, OrtCustomOpDomain **)
FUNCTION(27, OrtStatus *, CustomOpDomain_Add, OrtCustomOpDomain *, const OrtCustomOp *)
FUNCTION(28, OrtStatus *, AddCustomOpDomain, OrtSessionOptions *, OrtCustomOpDomain *)
FUNCTION(30, OrtStatus *, SessionGetInputCount, const OrtSession *, size_t *)
FUNCTION(31, OrtStatus *, SessionGetOutputCount, const OrtSession *, size_t *)
FUNCTION(32, OrtStatus *, SessionGetOverridableInitializerCount, const OrtSession *, size_t *)
FUNCTION(33, OrtStatus *, SessionGetInputTypeInfo, const OrtSession *, size_t, OrtTypeInfo **)
FUNCTION(34, OrtStatus *, SessionGetOutputTypeInfo, const OrtSession *, size_t, OrtTypeInfo **)
FUNCTION(35, OrtStatus *, SessionGetOverridableInitializerTypeInfo, const OrtSession *, size_t, OrtTypeInfo **)
FUNCTION(36, OrtStatus *, SessionGetInputName, const OrtSession *, size_t, OrtAllocator *, char **)
FUNCTION(37, OrtStatus *, SessionGetOutputName, const OrtSession *, size_t, OrtAllocator *, char **)
FUNCTION(38, OrtStatus *, SessionGetOverridableInitializerName, const OrtSession *, size_t, OrtAllocator *, char **)
FUNCTION(39, OrtStatus *, CreateRunOptions, OrtRunOptions **)
FUNCTION(46, OrtStatus *, RunOptionsSetTerminate, OrtRunOptions *)
FUNCTION(48, OrtStatus *, CreateTensorAsOrtValue, OrtAllocator *, const int64_t *, size_t, ort_enum, OrtValue **)
FUNCTION(49, OrtStatus *, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo *, void *, size_t, const int64_t *, size_t, ort_enum, OrtValue **)
FUNCTION(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **)
FUNCTION(53, OrtStatus *, GetStringTensorDataLength, const OrtValue *, size_t *)
FUNCTION(54, OrtStatus *, GetStringTensorContent, const OrtValue *, void *, size_t, size_t *, size_t)
FUNCTION(55, OrtStatus *, CastTypeInfoToTensorInfo, const OrtTypeInfo *, const OrtTensorTypeAndShapeInfo **)
FUNCTION(56, OrtStatus *, GetOnnxTypeFromTypeInfo, const OrtTypeInfo *, ort_enum *)
FUNCTION(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, ort_enum *)
FUNCTION(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *)
FUNCTION(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t)
FUNCTION(63, OrtStatus *, GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo *, const char **, size_t)
FUNCTION(68, OrtStatus *, CreateMemoryInfo, const char *, ort_signed_enum, int, ort_signed_enum, OrtMemoryInfo **)
FUNCTION(69, OrtStatus *, CreateCpuMemoryInfo, ort_signed_enum, ort_signed_enum, OrtMemoryInfo **)
FUNCTION(76, OrtStatus *, AllocatorFree, OrtAllocator *, void *)
FUNCTION(78, OrtStatus *, GetAllocatorWithDefaultOptions, OrtAllocator **)
FUNCTION(80, OrtStatus *, GetValue, const OrtValue *, int, OrtAllocator *, OrtValue **)
FUNCTION(81, OrtStatus *, GetValueCount, const OrtValue *, size_t *)
FUNCTION(87, OrtStatus *, KernelInfoGetAttribute_string, const OrtKernelInfo *, const char *, char *, size_t *)
FUNCTION(88, OrtStatus *, KernelContext_GetInputCount, const OrtKernelContext *, size_t *)
FUNCTION(90, OrtStatus *, KernelContext_GetInput, const OrtKernelContext *, size_t, const OrtValue **)
FUNCTION(91, OrtStatus *, KernelContext_GetOutput, OrtKernelContext *, size_t, const int64_t *, size_t, OrtValue **)
FUNCTION(93, void, ReleaseStatus, OrtStatus *)
FUNCTION(94, void, ReleaseMemoryInfo, OrtMemoryInfo *)
FUNCTION(95, void, ReleaseSession, OrtSession *)
FUNCTION(96, void, ReleaseValue, OrtValue *)
FUNCTION(97, void, ReleaseRunOptions, OrtRunOptions *)
FUNCTION(98, void, ReleaseTypeInfo, OrtTypeInfo *)
FUNCTION(100, void, ReleaseSessionOptions, OrtSessionOptions *)
FUNCTION(103, OrtStatus *, CastTypeInfoToMapTypeInfo, const OrtTypeInfo *, const OrtMapTypeInfo **)
FUNCTION(104, OrtStatus *, CastTypeInfoToSequenceTypeInfo, const OrtTypeInfo *, const OrtSequenceTypeInfo **)
FUNCTION(105, OrtStatus *, GetMapKeyType, const OrtMapTypeInfo *, ort_enum *)
FUNCTION(107, OrtStatus *, GetSequenceElementType, const OrtSequenceTypeInfo *, OrtTypeInfo **)
FUNCTION(111, OrtStatus *, SessionGetModelMetadata, const OrtSession *, OrtModelMetadata **)
FUNCTION(112, OrtStatus *, ModelMetadataGetProducerName, const OrtModelMetadata *, OrtAllocator *, char **)
FUNCTION(113, OrtStatus *, ModelMetadataGetGraphName, const OrtModelMetadata *, OrtAllocator *, char **)
FUNCTION(114, OrtStatus *, ModelMetadataGetDomain, const OrtModelMetadata *, OrtAllocator *, char **)
FUNCTION(115, OrtStatus *, ModelMetadataGetDescription, const OrtModelMetadata *, OrtAllocator *, char **)
FUNCTION(116, OrtStatus *, ModelMetadataLookupCustomMetadataMap, const OrtModelMetadata *, OrtAllocator *, const char *, char **)
FUNCTION(117, OrtStatus *, ModelMetadataGetVersion, const OrtModelMetadata *, int64_t *)
FUNCTION(118, void, ReleaseModelMetadata, OrtModelMetadata *)
FUNCTION(123, OrtStatus *, ModelMetadataGetCustomMetadataMapKeys, const OrtModelMetadata *, OrtAllocator *, char ***, int64_t *)
FUNCTION(130, OrtStatus *, AddSessionConfigEntry, OrtSessionOptions *, const char *, const char *)
FUNCTION(133, OrtStatus *, RunWithBinding, OrtSession *, const OrtRunOptions *, const OrtIoBinding *)
FUNCTION(134, OrtStatus *, CreateIoBinding, OrtSession *, OrtIoBinding **)
FUNCTION(135, void, ReleaseIoBinding, OrtIoBinding *)
FUNCTION(136, OrtStatus *, BindInput, OrtIoBinding *, const char *, const OrtValue *)
FUNCTION(138, OrtStatus *, BindOutputToDevice, OrtIoBinding *, const char *, const OrtMemoryInfo *)
FUNCTION(140, OrtStatus *, GetBoundOutputValues, const OrtIoBinding *, OrtAllocator *, OrtValue ***, size_t *)
FUNCTION(165, OrtStatus *, AddRunConfigEntry, OrtRunOptions *, const char *, const char *)
FUNCTION(176, OrtStatus *, RegisterAllocator, OrtEnv *, OrtAllocator *)
FUNCTION(192, OrtStatus *, HasValue, const OrtValue *, int *)
FUNCTION(204, OrtStatus *, SessionOptionsAppendExecutionProvider_CUDA_V2, OrtSessionOptions *, const OrtCUDAProviderOptionsV2 *)
FUNCTION(205, OrtStatus *, CreateCUDAProviderOptions, OrtCUDAProviderOptionsV2 **)
FUNCTION(206, OrtStatus *, UpdateCUDAProviderOptions, OrtCUDAProviderOptionsV2 *, const char *const *, const char *const *, size_t)
FUNCTION(208, void, ReleaseCUDAProviderOptions, OrtCUDAProviderOptionsV2 *)
FUNCTION(225, void, MemoryInfoGetDeviceType, const OrtMemoryInfo *, ort_enum *)
FUNCTION(250, OrtStatus *, CastTypeInfoToOptionalTypeInfo, const OrtTypeInfo *, const OrtOptionalTypeInfo **)
FUNCTION(251, OrtStatus *, GetOptionalContainedTypeInfo, const OrtOptionalTypeInfo *, OrtTypeInfo **)
FUNCTION(252, OrtStatus *, GetResizedStringTensorElementBuffer, OrtValue *, size_t, size_t, char **)
FUNCTION(263, OrtStatus *, UpdateCUDAProviderOptionsWithValue, OrtCUDAProviderOptionsV2 *, const char *, void *)
FUNCTION(380, OrtStatus *, SessionGetMemoryInfoForInputs, const OrtSession *, const OrtMemoryInfo **, size_t)
FUNCTION(390, bool, TensorTypeAndShape_HasShape, const OrtTensorTypeAndShapeInfo *)
FUNCTION(414, OrtStatus *, GetTensorElementTypeAndShapeDataReference, const OrtValue *, ort_enum *, const int64_t **, size_t *)
// clang-format on
