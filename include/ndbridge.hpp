// RAII and exceptions over ndbridge.h, which states the rules. C++17.
#ifndef NDBRIDGE_HPP
#define NDBRIDGE_HPP

#include <complex>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ndbridge.h"

namespace ndb {

// A failed call. what() is the library's message.
class Error : public std::runtime_error {
 public:
  Error(ndb_status status, const std::string &message)
      : std::runtime_error(message), status_(status) {}
  ndb_status status() const noexcept { return status_; }

 private:
  ndb_status status_;
};

// Throws Error unless status is NDB_OK.
inline void check(ndb_status status) {
  if (status != NDB_OK) throw Error(status, ndb_last_error());
}

using Shape = std::vector<int64_t>;

inline constexpr ndb_device cpu{NDB_CPU, 0};
constexpr ndb_device cuda(int32_t id = 0) { return {NDB_CUDA, id}; }

// The dtype of bool, an integer, float, double, or a std::complex of those two.
template <class T>
constexpr ndb_dtype dtype_of() {
  using U = std::remove_cv_t<T>;
  constexpr bool is_complex =
      std::is_same_v<U, std::complex<float>> || std::is_same_v<U, std::complex<double>>;
  static_assert(is_complex || (std::is_arithmetic_v<U> && sizeof(U) <= 8), "T has no dtype");
  constexpr uint8_t code = is_complex                    ? NDB_COMPLEX
                           : std::is_same_v<U, bool>     ? NDB_BOOL
                           : std::is_floating_point_v<U> ? NDB_FLOAT
                           : std::is_signed_v<U>         ? NDB_INT
                                                         : NDB_UINT;
  return {code, 8 * sizeof(U), 1};
}

// One reference to an ndb_array. Copying an Array shares its memory. The methods
// match the C functions of the same names, and throw Error on a null Array: one
// that is default-constructed or moved from. get and release are unique_ptr's.
class Array {
 public:
  Array() noexcept = default;
  // Takes over the caller's reference.
  explicit Array(ndb_array *owned) noexcept : array_(owned) {}
  Array(const Array &other) noexcept : array_(other.array_) { ndb_array_retain(array_); }
  Array(Array &&other) noexcept : array_(other.release()) {}
  Array &operator=(Array other) noexcept {
    std::swap(array_, other.array_);
    return *this;
  }
  ~Array() { ndb_array_release(array_); }

  static Array empty(const Shape &shape, ndb_dtype dtype, ndb_device device = cpu) {
    return make(ndb_array_empty, shape.data(), count(shape), dtype, device);
  }
  static Array zeros(const Shape &shape, ndb_dtype dtype, ndb_device device = cpu) {
    return make(ndb_array_zeros, shape.data(), count(shape), dtype, device);
  }

  // Keeps alloc until the memory is freed. It needs alloc_data(ndb_tensor *), which
  // may throw, and free_data(ndb_tensor *), which must not.
  template <class NDAlloc>
  static Array from_ndalloc(NDAlloc alloc, const Shape &shape, ndb_dtype dtype,
                            ndb_device device = cpu);

  // These take the managed tensor, even when they throw.
  static Array from_dlpack(DLManagedTensor *managed) {
    return make(ndb_array_from_dlpack, managed);
  }
  static Array from_dlpack(DLManagedTensorVersioned *managed) {
    return make(ndb_array_from_dlpack_versioned, managed);
  }
  // The caller must pass the result on, or call its deleter.
  [[nodiscard]] DLManagedTensor *to_dlpack() const {
    return read<DLManagedTensor *>(ndb_array_to_dlpack);
  }
  [[nodiscard]] DLManagedTensorVersioned *to_dlpack_versioned() const {
    return read<DLManagedTensorVersioned *>(ndb_array_to_dlpack_versioned);
  }

  // Borrows the C array.
  ndb_array *get() const noexcept { return array_; }
  // Gives the reference to the caller, and leaves this Array null.
  [[nodiscard]] ndb_array *release() noexcept { return std::exchange(array_, nullptr); }
  explicit operator bool() const noexcept { return array_ != nullptr; }

  ndb_tensor tensor() const { return read<ndb_tensor>(ndb_array_tensor); }
  Shape shape() const { return dims(tensor().shape); }
  Shape strides() const { return dims(tensor().strides); }
  ndb_dtype dtype() const { return tensor().dtype; }
  ndb_device device() const { return tensor().device; }
  int64_t num_bytes() const { return read<int64_t>(ndb_array_num_bytes); }
  bool is_contiguous() const { return read<int>(ndb_array_is_contiguous); }
  bool is_read_only() const { return read<uint64_t>(ndb_array_flags) & NDB_FLAG_READ_ONLY; }
  std::string string() const {
    auto dispose = [](char *text) { std::free(text); };
    std::unique_ptr<char, decltype(dispose)> text(read<char *>(ndb_array_string), dispose);
    return text.get();
  }

  // The elements of a contiguous CPU array of T. A read-only array needs a const T.
  template <class T>
  T *data() const {
    constexpr ndb_dtype want = dtype_of<T>();
    ndb_tensor t = tensor();
    if (t.device.type != NDB_CPU) refuse(NDB_ERR_DEVICE, "cpu memory");
    if (t.dtype.code != want.code || t.dtype.bits != want.bits || t.dtype.lanes != 1)
      refuse(NDB_ERR_DTYPE, "the dtype of T");
    if (!is_contiguous() || reinterpret_cast<uintptr_t>(t.data) % alignof(T) != 0)
      refuse(NDB_ERR_SHAPE, "a contiguous, aligned array");
    if (!std::is_const_v<T> && is_read_only()) refuse(NDB_ERR_READ_ONLY, "a writable array");
    return static_cast<T *>(t.data);
  }

  Array view(const Shape &shape, ndb_dtype dtype, int64_t byte_offset = 0) const {
    return make(ndb_array_view, array_, shape.data(), count(shape), dtype, byte_offset);
  }
  Array reshape(const Shape &shape) const {
    return make(ndb_array_reshape, array_, shape.data(), count(shape));
  }
  Array transpose(const Shape &axes = {}) const {
    return make(ndb_array_transpose, array_, axes.data(), count(axes));
  }
  Array slice(int32_t axis, int64_t start, int64_t stop, int64_t step = 1) const {
    return make(ndb_array_slice, array_, axis, start, stop, step);
  }
  Array as_read_only() const { return make(ndb_array_as_read_only, array_); }

  Array clone() const { return make(ndb_array_clone, array_); }
  Array astype(ndb_dtype dtype) const { return make(ndb_array_astype, array_, dtype); }
  Array contiguous() const { return make(ndb_array_contiguous, array_); }
  Array to(ndb_device device) const { return make(ndb_array_to, array_, device); }

  template <class T>
  void fill(T value) const {
    check(ndb_array_fill(array_, &value, dtype_of<T>()));
  }
  void copy_from_bytes(const void *data, size_t size) const {
    check(ndb_array_copy_from_bytes(array_, data, size));
  }
  void copy_to_bytes(void *data, size_t size) const {
    check(ndb_array_copy_to_bytes(array_, data, size));
  }

 private:
  static int32_t count(const Shape &dims) {
    return dims.size() > INT32_MAX ? INT32_MAX : static_cast<int32_t>(dims.size());
  }
  Shape dims(const int64_t *values) const { return Shape(values, values + tensor().ndim); }

  template <class Function, class... Args>
  static Array make(Function function, Args... args) {
    Array made;
    check(function(args..., &made.array_));
    return made;
  }

  template <class T, class Function>
  T read(Function function) const {
    T value{};
    check(function(array_, &value));
    return value;
  }

  [[noreturn]] void refuse(ndb_status status, const char *want) const {
    throw Error(status, std::string("data: want ") + want + ", got " + string());
  }

  ndb_array *array_ = nullptr;
};

template <class NDAlloc>
Array Array::from_ndalloc(NDAlloc alloc, const Shape &shape, ndb_dtype dtype, ndb_device device) {
  struct State {
    NDAlloc alloc;
    std::exception_ptr thrown;
    std::shared_ptr<State> self;  // Set while the memory is allocated.
  };
  auto state = std::make_shared<State>(State{std::move(alloc), nullptr, nullptr});
  state->self = state;
  ndb_ndalloc callbacks{[](void *context, ndb_tensor *tensor) noexcept {
                          auto *s = static_cast<State *>(context);
                          try {
                            s->alloc.alloc_data(tensor);
                            return NDB_OK;
                          } catch (...) {
                            s->thrown = std::current_exception();
                            return NDB_ERR_FAILED;
                          }
                        },
                        [](void *context, ndb_tensor *tensor) noexcept {
                          auto last = std::move(static_cast<State *>(context)->self);
                          last->alloc.free_data(tensor);
                        },
                        state.get()};
  Array made;
  ndb_status status =
      ndb_array_from_ndalloc(&callbacks, shape.data(), count(shape), dtype, device, &made.array_);
  if (status != NDB_OK) state->self.reset();
  if (state->thrown) std::rethrow_exception(state->thrown);
  check(status);
  return made;
}

inline void copy(const Array &dst, const Array &src) { check(ndb_copy(dst.get(), src.get())); }

inline ndb_stats read_stats() {
  ndb_stats stats;
  check(ndb_read_stats(&stats, sizeof stats));
  return stats;
}

}  // namespace ndb

#endif
