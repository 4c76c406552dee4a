// What code from nvcc calls, to register its kernels and launch them. The driver knows a few of
// torch's by name. Arguments that are not read are not declared.
#include <mutex>
#include <unordered_map>

#include "runtime.h"

extern "C" CUresult cudasim_launch_by_name(const char *mangled, void **arguments, CUstream stream);

namespace {

// Never destroyed: calls may come during exit.
std::mutex &lock = *new std::mutex;
auto &names = *new std::unordered_map<const void *, const char *>;

const char *name_of(const void *function) {
  std::lock_guard<std::mutex> held(lock);
  if (!names.count(function)) throw Failure{cudaErrorInvalidDeviceFunction};
  return names[function];
}

// What kernel<<<...>>>() passes to the kernel's stub on the host.
thread_local struct {
  dim3 blocks, threads;
  size_t shared_bytes;
  cudaStream_t stream;
} pushed;

}  // namespace

extern "C" {

void **__cudaRegisterFatBinary() {
  static void *handle;
  return &handle;
}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterVar() {}
void __cudaRegisterHostVar() {}
void __cudaRegisterManagedVar() {}
void __cudaRegisterFunction(void **, const void *function, char *, const char *name) {
  std::lock_guard<std::mutex> held(lock);
  names[function] = name;
}

unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared_bytes,
                                     cudaStream_t stream) {
  pushed = {blocks, threads, shared_bytes, stream};
  return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3 *blocks, dim3 *threads, size_t *shared_bytes,
                                       cudaStream_t *stream) {
  *blocks = pushed.blocks, *threads = pushed.threads;
  *shared_bytes = pushed.shared_bytes, *stream = pushed.stream;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *function, dim3, dim3, void **arguments, size_t,
                             cudaStream_t stream) {
  IN_CONTEXT(check(cudasim_launch_by_name(name_of(function), arguments, stream)));
}

// A kernel's handle is the address of its stub.
cudaError_t __cudaGetKernel(const void **kernel, const void *function) {
  return *kernel = function, cudaSuccess;
}
cudaError_t __cudaLaunchKernel(const void *kernel, dim3 blocks, dim3 threads, void **arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, blocks, threads, arguments, shared_bytes, stream);
}
}
