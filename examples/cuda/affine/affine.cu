// `ndbridge build` compiles this file to affine.fatbin, since affine.go embeds that.
#include <cstdint>

// y = x * scale + shift, with one thread for each element.
extern "C" __global__ void affine(const float *x, float *y, int64_t count, float scale,
                                  float shift) {
  int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = x[i] * scale + shift;
}
