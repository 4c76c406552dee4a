// Modules and launches.
#include <dlfcn.h>

#include "driver.h"
#include "private/cuda_driver.h"
#include "threads.h"

extern "C" CUresult cudasim_unsupported(const char *name);

namespace {

[[noreturn]] void refuse(const std::string &what) {
  throw Failure{int(cudasim_unsupported(what.c_str()))};
}

template <class T>
T field(const char *start, size_t offset) {
  T value;
  memcpy(&value, start + offset, sizeof value);
  return value;
}

// The PTX in a fatbin. NVIDIA does not document the format: these are the offsets of nvcc 13's.
std::string fallback_of(const char *fatbin) {
  constexpr unsigned ptx_kind = 1, zstd_flag = 0x8000;
  const char *entry = fatbin + field<uint16_t>(fatbin, 6),
             *end = entry + field<uint64_t>(fatbin, 8);
  while (entry < end) {
    const char *payload = entry + field<uint32_t>(entry, 4);
    if (field<uint16_t>(entry, 0) != ptx_kind) {
      entry = payload + field<uint64_t>(entry, 8);
      continue;
    }
    std::string text(field<uint64_t>(entry, 56), 0);
    if (text.empty()) return payload;
    void *zstd =
        field<uint64_t>(entry, 40) & zstd_flag ? dlopen("libzstd.so.1", RTLD_NOW) : nullptr;
    if (!zstd) refuse("compressed PTX, other than by an installed libzstd,");
    using Decompress = size_t(void *, size_t, const void *, size_t);
    reinterpret_cast<Decompress *>(dlsym(zstd, "ZSTD_decompress"))(
        text.data(), text.size(), payload, field<uint32_t>(entry, 16));
    return text;
  }
  refuse("a fatbin without PTX");
}

std::string ptx_of(const char *image) {
  if (!strncmp(image, "\177ELF", 4)) refuse("a kernel in machine code");
  return strncmp(image, "\x50\xed\x55\xba", 4) ? image : fallback_of(image);
}

std::shared_ptr<Kernel> kernel_of(CUfunction function) {
  auto k = driver.functions[function].lock();
  if (!k || k->device != driver.current()) misuse(invalid_handle, "an unknown or foreign kernel");
  return k;
}

}  // namespace

extern "C" {

// These make a definition that differs from ndbridge's declaration an error.
#define DECLARE(name, parameters, ...) CUresult name parameters;
NDB_CUDA_FUNCTIONS(DECLARE)
NDB_CUDA_OPTIONAL_FUNCTIONS(DECLARE)

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  return call(__func__, [&] {
    driver.unsafe_during_capture();
    std::string ptx = ptx_of(static_cast<const char *>(image));
    for (unsigned i = 0; i < count; i++)
      if (options[i] == 5) strcpy(static_cast<char *>(values[i]), "simulated compiler log");
    Module parsed = parse_module(ptx, driver.current());
    driver.modules[ *module = driver.new_handle()] = parsed;
  });
}
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return call(__func__, [&] {
    if (!driver.modules.count(module)) misuse(invalid_handle, "an unknown module");
    if (!driver.modules[module].count(name)) throw Failure{not_found};
    driver.functions[ *function = driver.new_handle()] = driver.modules[module][name];
  });
}
CUresult cuModuleUnload(CUmodule module) { UNDO(driver.modules.erase(module)); }

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
  return call(__func__, [&] {
    auto k = kernel_of(function);
    if (index >= k->parameters.size()) throw Failure{invalid_value};
    std::tie(*offset, *size) = k->parameters[index];
  });
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  return call(__func__, [&] {
    if (which != NDB_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) refuse("that attribute");
    if (value < 0 || value > max_shared_bytes) throw Failure{invalid_value};
    kernel_of(function)->shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream, void **params,
                        void **) {
  return call(__func__, [&] {
    auto k = kernel_of(function);
    uint64_t threads = uint64_t{bx} * by * bz;
    if (!gx || !gy || !gz || gx >> 31 || (gy | gz) >> 16 || !threads || threads > 1024 ||
        shared > unsigned(k->shared_bytes < 0 ? usual_shared_bytes : k->shared_bytes))
      throw Failure{invalid_value};
    if (!k->lacking.empty()) refuse(k->lacking);
    std::vector<char> bytes(k->parameter_bytes);
    for (auto [offset, size] : k->parameters) memcpy(&bytes[offset], *params++, size);
    schedule.enqueue(driver.ordered(stream), [=, loaded = std::weak_ptr(k)] {
      if (loaded.expired()) misuse(illegal_address, "a kernel ran after its module was unloaded");
      run_kernel(*loaded.lock(), {gx, gy, gz}, {bx, by, bz}, bytes);
    });
  });
}
}
