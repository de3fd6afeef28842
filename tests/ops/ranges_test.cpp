#include "ops/ranges.hpp"

#include <gtest/gtest.h>

#include <limits>

#include "support/models.hpp"

namespace onnxfit {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Range range_of_y(std::string_view text) { return range_of(test::value(test::imported(text), "y")); }

TEST(Ranges, FollowAMaskThroughCastsAndArithmetic) {
  EXPECT_EQ(range_of_y("(bool[N] m) => (y) <float one = {1}, float k = {-10000}> "
                       "{ f = Cast<to = 1>(m) n = Sub(one, f) y = Mul(n, k) }"),
            (Range{-10000, 0, true}));
}

TEST(Ranges, IntegersThatMayWrapTakeTheWholeType) {
  EXPECT_EQ(range_of_y("(uint8[3] x) => (y) <uint8 k = {1}> { y = Add(x, k) }"), (Range{0, 255, true}));
  EXPECT_EQ(range_of_y("(int8[3] x) => (y) { y = Abs(x) }"), (Range{-128, 127, true}));
  EXPECT_EQ(range_of_y("(int8[3] x) => (y) { y = Cast<to = 2>(x) }"), (Range{0, 255, true}));
}

TEST(Ranges, FloatsOverflowToInfinity) {
  EXPECT_EQ(range_of_y("(float[3] x) => (y) <float k = {3e38}> { s = Sigmoid(x) a = Mul(s, k) y = Add(a, a) }").high,
            infinity);
  EXPECT_EQ(range_of_y("(int32[3] x) => (y) { y = Cast<to = 10>(x) }").low, -infinity);
}

TEST(Ranges, BoundsAllowForRounding) {
  const Range range = range_of_y(
      "(float[3] x) => (y) <float a = {0.1}, float b = {0.7}> "
      "{ s = Sigmoid(x) p = Mul(s, a) y = Add(p, b) }");
  EXPECT_GE(range.high, 0.1F + 0.7F);
  EXPECT_LT(range.high, 0.80001);
  EXPECT_FALSE(range.whole);
}

TEST(Ranges, ADivisorThatMayBeZeroLeavesNoBound) {
  EXPECT_EQ(range_of_y("(float[3] x) => (y) { s = Sigmoid(x) y = Div(s, s) }"), Range{});
}

TEST(Ranges, CountsAndIndicesDependOnStaticSizes) {
  EXPECT_EQ(range_of_y("(float[2,9] x) => (y) { y = ArgMax<axis = 1>(x) }"), (Range{0, 8, true}));
  EXPECT_EQ(range_of_y("(bool[2,9] m) => (y) { i = Cast<to = 7>(m) y = ReduceSum(i) }"), (Range{0, 18, true}));
  EXPECT_FALSE(
      holds_whole_numbers(DType::int32, range_of_y("(bool[N] m) => (y) { i = Cast<to = 7>(m) y = ReduceSum(i) }")));
}

TEST(Ranges, TheMaximumOverADynamicAxisMayBeThatOfNothing) {
  EXPECT_EQ(range_of_y("(float[3] x) => (y) { s = Sigmoid(x) y = ReduceMax(s) }"), (Range{0, 1}));
  EXPECT_EQ(range_of_y("(float[N] x) => (y) { s = Sigmoid(x) y = ReduceMax(s) }"), (Range{-infinity, 1}));
}

TEST(Ranges, RemaindersTakeTheSignThatTheOperatorGivesThem) {
  EXPECT_EQ(range_of_y("(int64[3] x) => (y) <int64 k = {5}> { y = Mod(x, k) }"), (Range{0, 4, true}));
  EXPECT_EQ(range_of_y("(int64[3] x) => (y) <int64 k = {5}> { y = Mod<fmod = 1>(x, k) }"), (Range{-4, 4, true}));
}

TEST(Ranges, ATypeHoldsOnlyWhatItRepresentsExactly) {
  EXPECT_TRUE(holds_whole_numbers(DType::float32, {0, 0x1p24, true}));
  EXPECT_FALSE(holds_whole_numbers(DType::float32, {0, 0x1p24 + 1, true}));
  EXPECT_FALSE(holds_whole_numbers(DType::int64, {0, 0x1p63, true}));
  EXPECT_FALSE(holds_whole_numbers(DType::boolean, {0, 1, false}));
}

}  // namespace
}  // namespace onnxfit
