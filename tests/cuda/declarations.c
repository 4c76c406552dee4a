/* Checks cuda_driver.h against NVIDIA's cuda.h. Compiling it is the test. */

/* Our own types, under other names. */
#define CUresult our_result
#define CUdevice our_device
#define CUdeviceptr our_deviceptr
#define CUdevice_attribute our_device_attribute
#define CUpointer_attribute our_pointer_attribute
#define CUfunction_attribute our_function_attribute
#define CUjit_option our_jit_option
#define CUstreamCaptureStatus our_capture_status
#define CUstreamCaptureMode our_capture_mode
#define CUcontext our_context
#define CUstream our_stream
#define CUevent our_event
#define CUmodule our_module
#define CUfunction our_function
#include "private/cuda_driver.h"
#undef CUresult
#undef CUdevice
#undef CUdeviceptr
#undef CUdevice_attribute
#undef CUpointer_attribute
#undef CUfunction_attribute
#undef CUjit_option
#undef CUstreamCaptureStatus
#undef CUstreamCaptureMode
#undef CUcontext
#undef CUstream
#undef CUevent
#undef CUmodule
#undef CUfunction

#include <cuda.h>

#define SAME(ours, theirs) _Static_assert(__builtin_types_compatible_p(ours, theirs), #theirs);
SAME(our_result, CUresult)
SAME(our_device, CUdevice)
SAME(our_deviceptr, CUdeviceptr)
SAME(our_device_attribute, CUdevice_attribute)
SAME(our_pointer_attribute, CUpointer_attribute)
SAME(our_function_attribute, CUfunction_attribute)
SAME(our_jit_option, CUjit_option)
SAME(our_capture_status, CUstreamCaptureStatus)
SAME(our_capture_mode, CUstreamCaptureMode)

#define HANDLE(ours, theirs) _Static_assert(sizeof(ours) == sizeof(theirs), #theirs);
HANDLE(our_context, CUcontext)
HANDLE(our_stream, CUstream)
HANDLE(our_event, CUevent)
HANDLE(our_module, CUmodule)
HANDLE(our_function, CUfunction)

#define CONSTANT(name, value) _Static_assert((uintptr_t)name == value, #name);
NDB_CUDA_CONSTANTS(CONSTANT)

/* cuda.h renames an obsolete symbol by a macro, which would lengthen the name. */
#define EXPANDED(name) #name
#define FUNCTION(name, parameters, ...)       \
  SAME(CUresult parameters, __typeof__(name)) \
  _Static_assert(sizeof #name == sizeof EXPANDED(name), #name " is obsolete");
NDB_CUDA_INNER_FUNCTIONS(FUNCTION)
NDB_CUDA_FUNCTIONS(FUNCTION)
NDB_CUDA_OPTIONAL_FUNCTIONS(FUNCTION)
