#include "ops/patterns/matcher.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "ops/patterns/patterns.hpp"
#include "support/models.hpp"

namespace onnxfit {
namespace {

const Capture x, z;
const Number k, t;

auto graph(std::string_view nodes) {
  return test::imported(
      fmt::format("(float[3] a, float[3] b) => (y) <float one = {{1}}, float two = {{2}}, float half = {{0.5}}, "
                  "float near = {{0.5002}}, float root = {{1.4142135}}, float[1,1] wide = {{2}}> {{ {} }}",
                  nodes));
}

bool matches(const Matcher& pattern, std::string_view nodes, double tolerance = float_tolerance) {
  return static_cast<bool>(pattern.match(&test::value(graph(nodes), "y"), tolerance));
}

TEST(Matcher, OnlyCommutativeOperatorsSwap) {
  EXPECT_TRUE(matches(x + unary("Exp", x), "e = Exp(a) y = Add(e, a)"));
  EXPECT_FALSE(matches(x + unary("Exp", x), "e = Exp(a) y = Add(e, b)"));
  EXPECT_FALSE(matches(x - unary("Exp", x), "e = Exp(a) y = Sub(e, a)"));
  EXPECT_FALSE(matches(binary("Max", x, z), "y = Max(a, b, a)"));
}

TEST(Matcher, ScalingsMatchInAnyOrderAndPlace) {
  const Matcher gelu = x * (unary("Erf", x / std::sqrt(2)) + 1) * 0.5;
  const std::string erf = "d = Div(a, root) e = Erf(d) ";
  for (const char* rest :
       {"s = Add(e, one) p = Mul(a, s) y = Mul(half, p)", "s = Add(one, e) p = Div(a, two) y = Mul(s, p)",
        "h = Mul(e, half) s = Add(h, half) y = Mul(a, s)",
        "n = Neg(e) s = Sub(n, one) m = Neg(a) p = Mul(m, s) y = Div(p, two)"}) {
    EXPECT_TRUE(matches(gelu, erf + rest)) << rest;
  }
  for (const char* rest :
       {"s = Add(e, one) y = Mul(a, s)", "s = Add(e, two) p = Mul(a, s) y = Mul(half, p)",
        "s = Add(e, one) p = Mul(a, s) y = Div(p, wide)", "s = Add(e, one) p = Mul(a, s) y = Div(two, p)"}) {
    EXPECT_FALSE(matches(gelu, erf + rest)) << rest;
  }
}

TEST(Matcher, OnlyFactorsAndTermsHaveATolerance) {
  EXPECT_FALSE(matches(x * 0.5, "y = Mul(a, near)"));
  EXPECT_TRUE(matches(x * 0.5, "y = Mul(a, near)", 1e-3));
  EXPECT_FALSE(matches(binary("Pow", x, 0.5), "y = Pow(a, near)", 1e-3));
}

TEST(Matcher, CapturesAChainFromItsStart) {
  const auto model = graph("m = Mul(a, two) s = Sub(one, m) y = Mul(s, two)");
  const Match m = ((x + t) * k).match(&test::value(model, "y"));
  ASSERT_TRUE(m);
  EXPECT_EQ(m[x]->name, "a");
  EXPECT_EQ(m[k], -4);
  EXPECT_EQ(m[t], -0.5);
}

TEST(Matcher, AFailedTestUndoesItsCaptures) {
  const auto model = graph("y = Add(a, b)");
  const Matcher never = (z + Matcher()).when([](const Value&) { return false; });
  const Matcher second = (x + Matcher()).when([](const Match& m) { return m[x]->name == "b"; });
  const Match m = (never | second).match(&test::value(model, "y"));
  ASSERT_TRUE(m);
  EXPECT_EQ(m[x]->name, "b");
  EXPECT_EQ(m[z], nullptr);
}

TEST(Patterns, AGateMayShareItsSourceWithItsFactor) {
  const auto model = graph("u = Add(a, one) d = Mul(a, two) v = Add(d, two) s = Sigmoid(v) y = Mul(s, u)");
  const std::optional<GatedActivation> swish = as_gated_activation(&test::value(model, "y"), "*");
  ASSERT_TRUE(swish);
  EXPECT_EQ(swish->x->name, "u");
  EXPECT_FALSE(swish->is_direct);
}

}  // namespace
}  // namespace onnxfit
