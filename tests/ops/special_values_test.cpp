#include "ops/ranges.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/models.hpp"

namespace onnxfit {
namespace {

using enum Presence;

/// `x` is a model input, `h` and `g` come from a layer, and `f` holds 0 and 1.
SpecialValues of_y(std::string_view nodes) {
  const Model model = test::imported(fmt::format(
      "(float[2,4] x, bool[2,4] m, float[4,4] W) => (y) <float z = {{0}}, float k = {{1}}, float low = {{-inf}}, "
      "float big = {{3e38}}> {{ h = MatMul(x, W) g = MatMul(h, W) f = Cast<to = 1>(m) {} }}",
      nodes));
  return special_values_of(test::value(model, "y"));
}

TEST(SpecialValues, ModelInputsBringThemAsFarAsALayer) {
  EXPECT_EQ(of_y("t = Transpose(x) y = Add(t, k)"), (SpecialValues{from_input, from_input}));
  EXPECT_EQ(of_y("y = Sigmoid(x)"), (SpecialValues{from_input, never}));
  EXPECT_EQ(of_y("y = Relu(h)"), (SpecialValues{assumed_absent, assumed_absent}));
  EXPECT_EQ(of_y("y = Add(f, k)"), (SpecialValues{never, never}));
}

TEST(SpecialValues, OnlyAScalarGatheredFromAnInputIsAssumedNotToBeNan) {
  const std::string row = "i = Constant<value_int = 0>() r = Gather(v, i) ";
  EXPECT_EQ(of_y("v = Identity(x) " + row + "y = Identity(r)").nan, from_input);
  EXPECT_EQ(of_y("v = Identity(x) " + row + "y = Gather(r, i)").nan, assumed_absent);
  EXPECT_EQ(of_y("v = Sqrt(x) " + row + "y = Gather(r, i)").nan, possible);
}

TEST(SpecialValues, FiniteInputsMakeNanOutsideADomain) {
  for (const char* nodes :
       {"y = Sqrt(h)", "y = Log(h)", "y = Asin(h)", "y = Acosh(h)", "y = Div(h, g)", "y = Pow(h, g)",
        "y = Mod<fmod = 1>(h, g)", "e = Exp(h) y = Sub(e, e)", "e = Exp(h) y = Mul(e, f)",
        "r = Reciprocal(h) y = Sin(r)", "s = Where(m, h, low) y = Softmax(s)", "r = Sqrt(h) y = MatMul(r, W)",
        "p = Mul(f, big) s = Add(p, p) y = MatMul(s, W)"}) {
    EXPECT_EQ(of_y(nodes).nan, possible) << nodes;
  }
}

TEST(SpecialValues, RangesSettleTheDomain) {
  for (const char* nodes : {"r = Relu(h) y = Sqrt(r)", "t = Tanh(h) y = Asin(t)", "y = Exp(h)", "y = Softmax(h)",
                            "s = Mul(h, h) v = Add(s, k) d = Sqrt(v) y = Div(h, d)", "y = Where(m, h, low)"}) {
    EXPECT_EQ(of_y(nodes).nan, assumed_absent) << nodes;
  }
}

TEST(SpecialValues, AGuardStopsNan) {
  EXPECT_EQ(of_y("c = Greater(x, z) y = Where(c, x, z)"), (SpecialValues{never, from_input}));
  EXPECT_EQ(of_y("c = IsNaN(x) y = Where(c, z, x)").nan, never);
  EXPECT_EQ(of_y("c = Less(x, z) y = Where(c, z, x)").nan, from_input);
}

}  // namespace
}  // namespace onnxfit
