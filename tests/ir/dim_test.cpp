#include "ir/dim.hpp"

#include <gtest/gtest.h>

#include "ir/symbols.hpp"
#include "onnxfit/error.hpp"

namespace onnxfit {
namespace {

TEST(Dim, EqualExpressionsHaveOneForm) {
  const Dim h = Dim::named("h");
  const Dim w = Dim::named("w");
  EXPECT_EQ((h + 1) * (w - 1), (w * h) + w - h - 1);
  EXPECT_EQ(((h * 2) + 1).text(), "2*h + 1");
  EXPECT_TRUE((h - h).is_static());
  EXPECT_EQ(floor_div(h - 1, 2) + 1, ceil_div(h, 2));
  EXPECT_EQ(floor_div((h * 4) + 3, 2), (h * 2) + 1);
}

TEST(Dim, DividesOnlyWhereNothingRemains) {
  const Dim h = Dim::named("h");
  EXPECT_EQ(exact_div(h * (h + 1) * 6, (h + 1) * 2), h * 3);
  EXPECT_FALSE(exact_div(h * 3, 2));
  EXPECT_FALSE(exact_div(6, h));
  EXPECT_FALSE(exact_div(Dim(6), 0));
}

TEST(Dim, UnequalIsNotYetDifferent) {
  const Dim h = Dim::named("h");
  EXPECT_NE(Dim::unknown(), Dim::unknown());
  EXPECT_FALSE(provably_different(h, 3));
  EXPECT_TRUE(provably_different(h, h + 1));
}

TEST(Dim, AnySymbolMayBeZero) {
  const Dim h = Dim::named("h");
  const Dim w = Dim::named("w");
  EXPECT_FALSE(provably_positive(h * 2));
  EXPECT_TRUE(provably_positive(h + 1));
  EXPECT_FALSE(provably_nonnegative(floor_div(65 - h, 2)));
  EXPECT_TRUE(zero_implies(h * 12, broadcast_size(h, w)));
  EXPECT_FALSE(zero_implies(h * w, h));
}

TEST(Dim, OverflowGivesAnUnknownSize) {
  EXPECT_FALSE((Dim(INT64_MAX) * 2).is_static());
  EXPECT_THROW(element_count(Ints{INT64_MAX, 0, 4}), Error);
}

}  // namespace
}  // namespace onnxfit
