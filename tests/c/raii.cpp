// The C++ header: ownership, exceptions, and allocators as objects.
#include "check.h"
#include "ndbridge.hpp"

template <class Action>
static ndb_status status_of(Action action) {
  try {
    action();
  } catch (const ndb::Error &error) {
    return error.status();
  }
  return NDB_OK;
}

struct VectorAlloc {
  std::shared_ptr<int> frees;
  std::unique_ptr<std::vector<float>> memory;

  void alloc_data(ndb_tensor *tensor) {
    if (!memory) throw std::length_error("no vector");
    tensor->data = memory->data();
  }
  void free_data(ndb_tensor *) { ++*frees; }
};

static void test_allocator_objects() {
  auto frees = std::make_shared<int>(0);
  auto make = [&](std::vector<float> *memory, int64_t length) {
    VectorAlloc alloc{frees, std::unique_ptr<std::vector<float>>(memory)};
    return ndb::Array::from_ndalloc(std::move(alloc), {length}, ndb::dtype_of<float>());
  };
  ndb::Array view = make(new std::vector<float>{1, 2, 3}, 3).slice(0, 1, 3);
  REQUIRE(*frees == 0 && view.data<const float>()[1] == 3);
  view = {};
  REQUIRE(*frees == 1);
  REQUIRE(status_of([&] { make(new std::vector<float>, 3); }) == NDB_ERR_MALFORMED && *frees == 2);
  REQUIRE(status_of([&] { make(nullptr, -1); }) == NDB_ERR_SHAPE);
  bool rethrown = false;
  try {
    make(nullptr, 3);
  } catch (const std::length_error &) {
    rethrown = true;
  }
  REQUIRE(rethrown && *frees == 2 && frees.use_count() == 1);
}

static void test_values() {
  auto array = ndb::Array::zeros({2, 3}, ndb::dtype_of<int16_t>());
  ndb::Array shared = array, moved = std::move(array);
  moved.fill(7);
  REQUIRE(!array && shared.data<int16_t>()[5] == 7 && shared.num_bytes() == 12);
  REQUIRE(shared.transpose().strides() == ndb::Shape({1, 3}));
  auto complex = ndb::Array::empty({6}, ndb::dtype_of<std::complex<float>>());
  ndb::copy(complex, shared.reshape({-1}));
  REQUIRE(complex.data<std::complex<float>>()[0].real() == 7);
  REQUIRE(ndb::Array::from_dlpack(shared.to_dlpack()).get() == shared.get());
  REQUIRE(status_of([&] { shared.data<uint16_t>(); }) == NDB_ERR_DTYPE);
  REQUIRE(status_of([&] { shared.transpose().data<int16_t>(); }) == NDB_ERR_SHAPE);
  REQUIRE(status_of([&] { shared.as_read_only().data<int16_t>(); }) == NDB_ERR_READ_ONLY);
  REQUIRE(shared.as_read_only().clone().string() == "int16[2,3] on cpu [[7 7 7] [7 7 7]]");
  REQUIRE(status_of([&] { array.shape(); }) == NDB_ERR_ARGUMENT);
}

int main() {
  test_allocator_objects();
  test_values();
  REQUIRE(nothing_is_live());
  puts("ok");
}
