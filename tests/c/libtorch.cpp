// Exchanges tensors with libtorch, in both directions and both structs.
#include <ATen/DLConvertor.h>

#include "check.h"
#include "ndbridge.hpp"

static void test_to_libtorch() {
  at::Tensor legacy, versioned;
  {
    auto array = ndb::Array::zeros({2, 3}, ndb::dtype_of<float>());
    legacy = at::fromDLPack(array.to_dlpack());
    versioned = at::fromDLPackVersioned(array.transpose().to_dlpack_versioned());
    legacy.select(0, 1).add_(2);
    REQUIRE(legacy.data_ptr() == array.data<float>() && array.data<float>()[3] == 2);
  }
  REQUIRE(versioned.size(0) == 3 && versioned.select(1, 1).sum().item<float>() == 6);
  REQUIRE(ndb::read_stats().live_bytes == 24);
}

static void test_from_libtorch() {
  at::Tensor tensor = at::arange(6, at::kLong).reshape({2, 3});
  {
    auto array = ndb::Array::from_dlpack(at::toDLPackVersioned(tensor.t()));
    REQUIRE(array.tensor().data == tensor.data_ptr());
    array.slice(0, 2, 3).fill(-1);
    REQUIRE(ndb::Array::from_dlpack(at::toDLPack(tensor)).string() ==
            "int64[2,3] on cpu [[0 1 -1] [3 4 -1]]");
  }
  REQUIRE(tensor.use_count() == 1);
}

int main() {
  test_to_libtorch();
  test_from_libtorch();
  REQUIRE(nothing_is_live());
  puts("ok");
}
