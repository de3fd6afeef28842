// Booleans as the numbers 0 and 1. Each rule leaves Casts at its edges, which cancel against
// their neighbours' because range analysis can tell that the numbers are 0 or 1.

#include "rules/math/common.hpp"

#include <algorithm>

#include "rules/math/nan_guard.hpp"

namespace onnxfit::math {
namespace {

Expr as_number(Expr mask) { return cast(mask, DType::float32); }
Expr as_mask(Expr number) { return cast(number, DType::boolean); }

Outcome logic_via_arithmetic(const Node& root, Builder& b) {
  require(b.input(0).dtype() == DType::boolean, "the operands must be booleans");
  const Expr p = as_number(b.input(0));
  if (root.op == "Not") return as_mask(1 - p);
  const Expr q = as_number(b.input(1));
  if (root.op == "And") return as_mask(p * q);
  if (root.op == "Or") {
    const Expr not_p = 1 - p;
    return as_mask(1 - (not_p * (1 - q)));
  }
  const Expr difference = p - q;
  const Expr differ = difference * difference;
  return as_mask(root.op == "Xor" ? differ : 1 - differ);
}

/// x = x is how models test for NaN, which arithmetic cannot do. Such a test is kept even where NaN is assumed absent.
/// Other rules may have reshaped each side on its own, so operands count as distinct only if one broadcasts or is a
/// number.
bool may_test_for_nan(const Node& root, Expr a, Expr b) {
  if (root.is_any("Less Greater") || a.is_constant() || b.is_constant() || is_never_nan(a) || is_never_nan(b))
    return false;
  const auto alike = [](const Dim& p, const Dim& q) { return (p == 1) == (q == 1); };
  return std::ranges::equal(a.shape(), b.shape(), alike);
}

/// A comparison, from a function that is 1 where its argument is at least 0, and 0 elsewhere.
Outcome compare_with(const Node& root, Builder& b, Expr (*step)(Expr)) {
  const Expr left = b.input(0);
  if (!is_among(Types::floats, left.dtype())) return decline("it is not for {}", dtype_name(left.dtype()));
  const Expr right = b.input(1);
  require(!may_test_for_nan(root, left, right), "it may be a test for NaN");
  const Expr gap = root.is_any("Greater LessOrEqual") ? signed_gap(right, left) : signed_gap(left, right);
  const Expr holds = step(gap);
  if (root.op == "Equal") return as_mask(holds * step(-gap));
  return as_mask(root.is_any("Less Greater") ? 1 - holds : holds);
}

Outcome comparison_via_floor(const Node& root, Builder& b) {
  return compare_with(root, b, [](Expr gap) { return clip(floor(gap), -1, 0) + 1; });
}

Outcome comparison_via_pow(const Node& root, Builder& b) {
  return compare_with(root, b, [](Expr gap) { return binary("Pow", scalar_like(gap, 0), relu(-gap)); });
}

Outcome comparison_via_clip(const Node& root, Builder& b) {
  require(bounds(b.input(0)).whole && bounds(b.input(1)).whole, "the operands must be whole numbers");
  return compare_with(root, b, [](Expr gap) { return clip(gap + 1, 0, 1); });
}

void add_comparisons(Rules& rules) {
  constexpr OpSet comparisons = "Less Greater LessOrEqual GreaterOrEqual Equal";
  const std::vector<std::string_view> on_reals{
      "(float[N,8] x, float[8,8] W, float[8] B) => (y) { a = MatMul(x, W) y = Less(a, B) }",
      "(float[N,8] x) => (y) <float b = {0}> { n = IsNaN(x) a = Where(n, b, x) y = GreaterOrEqual(a, b) }",
      "(float[N,8] x) => (y) <float b = {0.5}> { n = IsNaN(x) a = Where(n, b, x) y = Greater(a, b) }",
      "(bool[N,8] a, bool[8] b) => (y) { c = Cast<to = 1>(a) d = Cast<to = 1>(b) "
      "p = Reciprocal(c) q = Reciprocal(d) y = Equal(p, q) }"};
  const std::vector<std::string_view> on_inputs{"(float[N,8] a, float[8] b) => (y) { y = Less(a, b) }",
                                                "(float[N,8] x, float[8,8] W) => (y) <float b = {0.5}> { h = MatMul(x, "
                                                "W) p = Abs(h) a = Div(p, p) y = Less(a, b) }"};
  const std::vector<std::string_view> nan_test{
      "(float[2,3] x, float[3,3] W) => (y) { a = MatMul(x, W) b = Identity(a) y = Equal(a, b) }"};
  add_nan_guarded<comparison_via_floor>(
      rules,
      {
          .name = "comparison-via-floor",
          .roots = comparisons,
          .identity =
              "[a >= b] = 1 + Clip(Floor(a - b), -1, 0) and so on, for infinities too, where neither may be NaN",
          .fires = on_reals,
          .declines = nan_test,
      },
      {"comparison-via-floor-without-nan", {on_inputs[0]}});
  add_nan_guarded<comparison_via_pow>(
      rules,
      {
          .name = "comparison-via-pow",
          .roots = comparisons,
          .identity = "[a >= b] = 0^Relu(b - a) and so on, for infinities too, where neither may be NaN",
          .fires = on_reals,
          .declines = {nan_test[0], on_inputs[1]},
      },
      {"comparison-via-pow-without-nan", {on_inputs[0]}});
  add_nan_guarded<comparison_via_clip>(
      rules,
      {
          .name = "comparison-via-clip",
          .roots = comparisons,
          .accuracy = Accuracy::exact,
          .identity = "[a >= b] = Clip(a - b + 1, 0, 1) and so on, for whole numbers, where neither may be NaN",
          .fires =
              {"(int8[N,8] ni, int8[8] nj) => (y) { a = Cast<to = 1>(ni) b = Cast<to = 1>(nj) y = LessOrEqual(a, b) }",
               "(int64[N,8] ni) => (y) <float b = {0}> { a = Cast<to = 1>(ni) y = Equal(a, b) }"},
          .declines = {"(float[3] a, float[3] b) => (y) { y = Less(a, b) }"},
      },
      {"comparison-via-clip-without-nan", {"(float[N,8] x) => (y) <float b = {0}> { a = Floor(x) y = Less(a, b) }"}});
  rules.push_back({
      .name = "logic-via-arithmetic",
      .roots = "Not And Or Xor Equal",
      .accuracy = Accuracy::exact,
      .identity = "Not(a) = 1 - a, And(a, b) = a b, Or(a, b) = 1 - (1 - a) (1 - b) and Xor(a, b) = (a - b)^2",
      .fires = {"(bool[N,8] a) => (y) { y = Not(a) }", "(bool[N,8] a, bool[8] b) => (y) { y = And(a, b) }",
                "(bool[N,8] a, bool[8] B) => (y) { y = Or(a, B) }", "(bool[N,8] a, bool[8] b) => (y) { y = Xor(a, b) }",
                "(bool[N,8] a, bool[8] b) => (y) { y = Equal(a, b) }"},
      .declines = {"(int32[3] a, int32[3] b) => (y) { y = Equal(a, b) }"},
      .build = logic_via_arithmetic,
  });
}

}  // namespace

Expr signed_gap(Expr a, Expr b) {
  const double most = highest_value(a.dtype());
  const auto is_never_infinite = [](Expr x) { return special_values_of(x.value()).infinity == Presence::never; };
  if (is_never_infinite(a) || is_never_infinite(b)) return a - b;
  const auto finite = [&](Expr x) { return clip(x, -most, most); };
  const Expr first = finite(a - finite(b));
  return first + finite(finite(a) - b);
}

void add_mask_rules(Rules& rules) { add_comparisons(rules); }

}  // namespace onnxfit::math
