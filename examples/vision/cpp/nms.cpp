// Calls the Go NMS from C++.
//
//   go tool ndbridge build -o dist ./examples/vision
//   c++ -std=c++17 -Idist examples/vision/cpp/nms.cpp -Ldist -lvision -Wl,-rpath,"$PWD/dist"
#include <iostream>
#include <vector>

#include "ndbridge.hpp"
#include "vision.h"

namespace {

ndb::Array make_array(const std::vector<float> &values, const ndb::Shape &shape) {
  ndb::Array array = ndb::Array::empty(shape, ndb::dtype_of<float>());
  array.copy_from_bytes(values.data(), values.size() * sizeof(float));
  return array;
}

std::vector<int64_t> nms(const ndb::Array &boxes, const ndb::Array &scores, float iou) {
  ndb_array *result;
  ndb::check(vision_nms(boxes.get(), scores.get(), iou, &result));
  ndb::Array keep(result);
  const int64_t *indices = keep.data<const int64_t>();
  return {indices, indices + keep.shape()[0]};
}

}  // namespace

int main() {
  ndb::Array boxes = make_array({0, 0, 10, 10, 1, 1, 11, 11, 20, 20, 30, 30}, {3, 4});
  ndb::Array scores = make_array({0.5f, 0.9f, 0.7f}, {3});
  std::cout << "NMS keeps";
  for (int64_t index : nms(boxes, scores, 0.5f)) std::cout << ' ' << index;
  std::cout << '\n';

  try {
    nms(scores, scores, 0.5f);
  } catch (const ndb::Error &error) {
    std::cout << "A wrong shape is refused: " << error.what() << '\n';
  }
}
