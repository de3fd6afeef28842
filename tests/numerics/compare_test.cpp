#include "numerics/compare.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "ir/attribute.hpp"

namespace onnxfit {
namespace {

TEST(Deviation, ReadsEachTensorInItsOwnType) {
  const std::vector<double> near{3, 4.5};
  const Deviation found =
      deviation(Tensor::from_floats({2}, Floats{3, 4}), Tensor::from_doubles(DType::float64, {2}, near));
  EXPECT_DOUBLE_EQ(found.whole, 0.1);
}

TEST(Deviation, SeesAFaintChannel) {
  Floats expected(16, 1000);
  std::fill(expected.begin() + 8, expected.end(), 1);
  Floats actual = expected;
  std::fill(actual.begin() + 8, actual.end(), 1.5);
  const Deviation found = deviation(Tensor::from_floats({1, 2, 8}, expected), Tensor::from_floats({1, 2, 8}, actual));
  EXPECT_LT(found.whole, 1e-3);
  EXPECT_DOUBLE_EQ(found.worst_channel, 0.5);
}

}  // namespace
}  // namespace onnxfit
