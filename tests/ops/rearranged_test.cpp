#include "ops/strided.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

namespace onnxfit {
namespace {

/// A random transposition of slices and broadcasts.
std::pair<Ints, Strides> random_view(const Ints& source, std::mt19937& random) {
  const Strides original = row_major(source);
  std::vector<size_t> axes(source.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::shuffle(axes, random);
  Ints dims;
  Strides layout;
  for (const size_t axis : axes) {
    const int64_t step = std::array{1, 1, 1, 1, -1, 3, 0}.at(random() % 7);
    const int64_t start = random() % 2 == 0 ? 0 : source[axis] / 4;
    dims.push_back(step == 0 ? 2 : ((source[axis] - start - 1) / std::abs(step)) + 1);
    layout.strides.push_back(step * original.strides[axis]);
    layout.offset += (step < 0 ? source[axis] - 1 - start : start) * original.strides[axis];
  }
  return {dims, layout};
}

std::vector<int32_t> picked(const std::vector<int32_t>& source, const Ints& dims, const Strides& layout) {
  std::vector<int32_t> view;
  for (int64_t i = 0; i < element_count(dims); ++i) {
    int64_t at = layout.offset;
    int64_t rest = i;
    for (size_t axis = dims.size(); axis-- > 0; rest /= dims[axis]) at += rest % dims[axis] * layout.strides[axis];
    view.push_back(source.at(at));
  }
  return view;
}

TEST(Rearranged, AnyPieceOfAViewOfAViewIsRight) {
  std::mt19937 random(1);
  const std::vector<Ints> shapes = {{}, {5, 1, 7}, {90'001}, {301, 299}, {3, 40'000}, {40'000, 3}, {37, 53, 3, 19}};
  for (size_t trial = 0; trial < 20 * shapes.size(); ++trial) {
    const Ints& shape = shapes[trial % shapes.size()];
    std::vector<int32_t> expected(element_count(shape));
    std::iota(expected.begin(), expected.end(), 0);
    const auto packed = std::as_bytes(std::span(expected));
    Tensor tensor(DType::int32, shape, Bytes::owning({packed.begin(), packed.end()}));
    for (size_t depth = 0; depth <= trial % 2; ++depth) {
      const auto [dims, layout] = random_view(tensor.dims(), random);
      expected = picked(expected, dims, layout);
      tensor = rearranged(tensor, dims, layout);
    }
    const PieceReader read = tensor.reader();
    for (int piece = 0; piece < 4; ++piece) {
      const size_t first = random() % expected.size();
      const size_t size = 4 * (1 + (random() % (expected.size() - first)));
      ASSERT_EQ(std::memcmp(read(4 * first, size), &expected[first], size), 0) << "trial " << trial;
    }
    ASSERT_EQ(std::memcmp(tensor.bytes().data, expected.data(), tensor.byte_size()), 0) << "trial " << trial;
  }
}

}  // namespace
}  // namespace onnxfit
