/* The example's functions, called from C on a stream of the caller's. */
#include <dlfcn.h>

#include "../c/check.h"
#include "affine.h"
#include "ndbridge_cuda.h"

#define DRIVER(name, type, ...) \
  ((__typeof__(type) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))(__VA_ARGS__)

static float value_of(ndb_array *array) {
  float value;
  OK(ndb_array_copy_to_bytes(array, &value, sizeof value));
  return value;
}

int main(void) {
  const ndb_dtype float32 = {NDB_FLOAT, 32, 1};
  ndb_array *x, *y, *borrowed;
  ndb_cuda_stream stream;
  OK(ndb_cuda_new_stream(0, &stream));
  OK(ndb_array_empty(NULL, 0, float32, (ndb_device){NDB_CUDA, 0}, &x));
  OK(ndb_array_empty(NULL, 0, float32, (ndb_device){NDB_CUDA, 0}, &y));

  OK(ndb_array_fill(x, &(float){3}, float32));
  OK(affine_transform_cuda(0, stream, x, 2, 1, y));
  REQUIRE(value_of(y) == 7);
  OK(affine_apply(0, 0, y, 2, 0));
  REQUIRE(value_of(y) == 14);
  REQUIRE(affine_transform(x, 2, 1, y) == NDB_ERR_DEVICE);
  REQUIRE(affine_apply(99, 0, y, 1, 0) == NDB_ERR_DEVICE);

  ndb_tensor tensor;
  OK(ndb_array_tensor(y, &tensor));
  OK(ndb_cuda_array_borrow(&tensor, &borrowed));
  long before = DRIVER(cudasim_count, long(char *), "calls");
  OK(affine_apply(0, stream, borrowed, 1, 1));
  REQUIRE(DRIVER(cudasim_count, long(char *), "calls") == before + 3);
  ndb_array_release(borrowed);
  OK(ndb_cuda_stream_synchronize(0, stream));
  REQUIRE(value_of(y) == 15);

  tensor.device.type = NDB_CPU;
  REQUIRE(ndb_cuda_array_borrow(&tensor, &borrowed) == NDB_ERR_DEVICE && !borrowed);
  ndb_array_release(x);
  ndb_array_release(y);
  OK(ndb_cuda_stream_close(0, stream));
  REQUIRE(!*DRIVER(cudasim_finish, char *(void)));
}
