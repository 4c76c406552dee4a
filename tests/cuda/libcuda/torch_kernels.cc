// Stand-ins for the few kernels that torch launches around a call of ours: fills, casts between
// floats, and a sum or product with a number, each on contiguous elements. They are known by name.
#include <cxxabi.h>

#include "driver.h"
#include "private/cuda_driver.h"
#include "threads.h"

extern "C" CUresult cudasim_unsupported(const char *name);

namespace {

struct Element {
  const char *name;
  int code;  // torch's ScalarType.
  size_t size;
};

constexpr Element int32{"int", 3, 4}, float16{"c10::Half", 5, 2}, float32{"float", 6, 4},
    float64{"double", 7, 8}, bfloat16{"c10::BFloat16", 15, 2};
constexpr Element floats[] = {float16, bfloat16, float32, float64};
constexpr Element others[] = {int32, {"long", 4, 8}, {"unsigned char", 0, 1}, {"bool", 11, 1}};

double load(const void *at, Element type) {
  uint64_t bits = 0;
  memcpy(&bits, at, type.size);
  if (type.code == bfloat16.code) return to_float(bits << 16, {'f', 4});
  return to_float(bits, {type.code == int32.code ? 's' : 'f', int(type.size)});
}

void store(void *at, Element type, double value) {
  uint64_t bits;
  if (type.code == int32.code) {
    bits = int64_t(value);
  } else if (type.code == bfloat16.code) {  // Halfway cases go to the even neighbour.
    bits = from_float(value, {'f', 4});
    bits = std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  } else {
    bits = from_float(value, {'f', int(type.size)});
  }
  memcpy(at, &bits, type.size);
}

const Element *float_coded(const void *code) {
  for (const Element &type : floats)
    if (type.code == *static_cast<const int8_t *>(code)) return &type;
  return nullptr;
}

using Work = std::function<void()>;

// The arguments of torch's kernels for contiguous elements.
struct Elementwise {
  const int *count;
  const char *functor;
  const uintptr_t *tensors;  // The result comes first.
  const void *input_offsets, *output_offsets;
  const void *loader, *storer;  // If they cast, each starts with the code of a dtype.

  Work fill(Element type) const {
    return [to = tensors[0], n = size_t(*count), value = std::string(functor, type.size)] {
      char *out = memory.touch(to, n * value.size(), true);
      for (size_t i = 0; i < n; i++) value.copy(out + i * value.size(), value.size());
    };
  }

  Work map(Element from, Element to, std::function<double(double)> f = std::identity{}) const {
    return [=, dst = tensors[0], src = tensors[1], n = size_t(*count)] {
      const char *in = memory.touch(src, n * from.size, false);
      char *out = memory.touch(dst, n * to.size, true);
      for (size_t i = 0; i < n; i++)
        store(out + i * to.size, to, f(load(in + i * from.size, from)));
    };
  }
};

// Empty if the kernel has no stand-in.
Work stand_in(const std::string &name, const Elementwise &k) {
  auto has = [&](const std::string &part) { return name.find(part) != name.npos; };
  if (!name.starts_with("vectorized_elementwise_kernel<") &&
      !(name.starts_with("unrolled_elementwise_kernel<") && has("TrivialOffsetCalculator")))
    return {};
  if (has("WithCast")) {
    const Element *from = float_coded(k.loader), *to = float_coded(k.storer);
    return has("direct_copy_kernel_cuda") && from && to ? k.map(*from, *to) : Work{};
  }
  for (Element from : floats)
    for (Element to : floats)
      if (has(std::string("converting_copy_kernel_cuda<") + from.name + ", " + to.name + ">"))
        return k.map(from, to);
  // torch 2.11 has these instead.
  if (has(" bfloat16_copy_kernel_cuda")) return k.map(float32, bfloat16);
  if (has(" float16_copy_kernel_cuda")) return k.map(float32, float16);
  for (auto &types : {std::to_array(floats), std::to_array(others)})
    for (Element type : types)
      if (has(std::string("FillFunctor<") + type.name + ">")) return k.fill(type);
  for (Element type : {int32, float32}) {
    std::string of = std::string("<") + type.name + ">";
    // The number follows an empty functor.
    if (has("AUnaryFunctor<") && has("binary_internal::MulFunctor" + of))
      return k.map(type, type, [by = load(k.functor + 4, type)](double x) { return x * by; });
    // Its fields are the number and alpha.
    if (has("CUDAFunctorOnSelf_add" + of)) {
      double term = load(k.functor, type) * load(k.functor + 4, type);
      return k.map(type, type, [=](double x) { return x + term; });
    }
  }
  return {};
}

// Without the words that all of torch's kernels have.
std::string readable(const char *mangled) {
  std::unique_ptr<char, void (*)(void *)> plain(abi::__cxa_demangle(mangled, 0, 0, 0), free);
  std::string name = plain ? plain.get() : mangled;
  for (std::string word : {"void ", "at::native::", "(anonymous namespace)::"})
    for (size_t at; (at = name.find(word)) != name.npos;) name.erase(at, word.size());
  return name;
}

}  // namespace

// The runtime's launch of a kernel that a library has registered.
extern "C" CUresult cudasim_launch_by_name(const char *mangled, void **arguments, CUstream stream) {
  return call(__func__, [&] {
    std::string name = readable(mangled);
    Work work = stand_in(name, *reinterpret_cast<const Elementwise *>(arguments));
    if (name.size() > 120) name.replace(120, name.npos, "...");
    if (!work) throw Failure{int(cudasim_unsupported(("the kernel " + name).c_str()))};
    schedule.enqueue(driver.ordered(stream), work);
  });
}
