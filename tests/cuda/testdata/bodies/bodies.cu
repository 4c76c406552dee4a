#include <cstdint>

#define EACH(name, T, value)                                                              \
  extern "C" __global__ void name(const T *a, const T *b, T *y, int64_t count) {          \
    int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;                           \
    if (i < count) y[i] = value;                                                          \
  }

EACH(add_float32, float, a[i] + b[i])
EACH(add_float64, double, a[i] + b[i])
EACH(negate_float32, float, -a[i])
EACH(negate_bfloat16, uint16_t, a[i] ^ 0x8000)
