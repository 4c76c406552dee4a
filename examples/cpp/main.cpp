// Makes an array, passes it through DLPack as another library would, and writes to a view.
#include <iostream>
#include <ndbridge.hpp>
#include <numeric>

int main() try {
  auto array = ndb::Array::empty({2, 3}, ndb::dtype_of<float>());
  std::iota(array.data<float>(), array.data<float>() + 6, 0.0f);

  DLManagedTensorVersioned *managed = array.to_dlpack_versioned();
  ndb::Array::from_dlpack(managed).slice(1, 0, 3, 2).fill(-1);

  std::cout << array.string() << '\n';
} catch (const ndb::Error &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
