// Booleans as the numbers 0 and 1. Each rule leaves Casts at its edges, which cancel against
// their neighbours' because range analysis can tell that the numbers are 0 or 1.

#include <algorithm>

#include "rules/math/common.hpp"
#include "rules/math/families.hpp"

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

/// A number with the sign of a - b, which is 0 and not NaN where both are the same infinity.
Expr signed_gap(Expr a, Expr b) {
  const double most = highest_value(a.dtype());
  if (bounds(a).within(-most, most) || bounds(b).within(-most, most) || is_finite(a) || is_finite(b)) return a - b;
  const auto finite = [&](Expr x) { return clip(x, -most, most); };
  const Expr first = finite(a - finite(b));
  return first + finite(finite(a) - b);
}

/// x = x is how models test for NaN, which arithmetic cannot do. Other rules may have reshaped
/// each side on its own, so operands count as distinct only if one broadcasts or is a number.
bool may_test_for_nan(const Node& root, Expr a, Expr b) {
  if (root.is_any("Less Greater") || a.is_constant() || b.is_constant() || is_finite(a) || is_finite(b)) return false;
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

/// Spreads a Where's condition over numbers of the choices' type.
Expr weight_of_first(Builder& b) { return cast(b.input(0), b.input(1).dtype()); }

Outcome where_via_products(const Node& /*root*/, Builder& b) {
  const Expr first = accept(Types::numbers, b.input(1));
  const Expr second = b.input(2);
  require(is_finite(first) && is_finite(second), "0 times a choice that may be infinite or NaN would be NaN");
  const Expr weight = weight_of_first(b);
  if (scalar_of(second) == 0) return broadcast_to_output(weight * first);
  const Expr rest = (1 - weight) * second;
  return broadcast_to_output(scalar_of(first) == 0 ? rest : (weight * first) + rest);
}

Expr select_by_extrema(Builder& b) {
  const Expr first = accept(Types::floats, b.input(1));
  const Expr gate = (weight_of_first(b) - 0.5) * infinity;
  return b.op("Max", {binary("Min", first, gate), binary("Min", b.input(2), -gate)});
}

/// `choice` where the weight is 1, and 1 where it is 0, even if the choice is infinite or NaN.
Expr choice_or_one(Expr choice, Expr weight) {
  if (is_finite(choice)) {
    const Expr chosen = scalar_of(choice) == 0 ? Expr() : weight * choice;
    return chosen ? chosen + (1 - weight) : 1 - weight;
  }
  // Dividing by zero is gentler on hardware than raising infinity to a power.
  if (scalar_of(choice) == infinity) return 1 / (1 - weight);
  if (scalar_of(choice) == -infinity) return ((weight * -2) + 1) / (1 - weight);
  return binary("Pow", choice, weight);
}

Outcome where_via_powers(const Node& /*root*/, Builder& b) {
  const Expr first = accept(Types::floats, b.input(1));
  const Expr weight = weight_of_first(b);
  return broadcast_to_output(b.op("Mul", {choice_or_one(first, weight), choice_or_one(b.input(2), 1 - weight)}));
}

Outcome where_via_gather(const Node& /*root*/, Builder& b) {
  const Expr choices = concat({unsqueeze(broadcast_to_output(b.input(2)), {0}),  //
                               unsqueeze(broadcast_to_output(b.input(1)), {0})},
                              0);
  const Expr picks = unsqueeze(broadcast_to_output(cast(b.input(0), DType::int32)), {0});
  return squeeze(b.op("GatherElements", {choices, picks}, {{"axis", 0}}), {0});
}

Outcome where_as_slices(const Node& /*root*/, Builder& b) {
  constexpr size_t most_runs = 1024;
  const Expr condition = b.input(0);
  require(condition.is_constant(), "the condition must be constant");
  const Shape& shape = b.output_shape();
  const auto varying = std::ranges::find_if(condition.shape(), [](const Dim& size) { return size != 1; });
  const Shape covered(shape.end() - (condition.shape().end() - varying), shape.end());
  const Dim length = product(covered);
  require(length.is_static() && length.value() > 0 && length.value() <= 1 << 22,
          "the condition must be static and small");
  const Shape rows = {product(shape, 0, std::ssize(shape) - std::ssize(covered)), length};
  const std::vector<double> picks =
      expand(reshape(condition, Shape(varying, condition.shape().end())), covered).doubles();
  const std::array choices{reshape(broadcast_to_output(b.input(2)), rows),
                           reshape(broadcast_to_output(b.input(1)), rows)};
  Exprs runs;
  for (auto first = picks.begin(); first != picks.end();) {
    require(runs.size() < most_runs, "the condition must form few runs");
    const auto end = std::find_if(first, picks.end(), [&](double pick) { return pick != *first; });
    runs.push_back(slice(choices.at(*first != 0 ? 1 : 0), 1, first - picks.begin(), end - picks.begin()));
    first = end;
  }
  return reshape(concat(runs, 1), shape);
}

void add_comparisons(Rules& rules) {
  constexpr std::string_view comparisons = "Less Greater LessOrEqual GreaterOrEqual Equal";
  const std::vector<std::string_view> on_reals{"(float[N,8] a, float[8] b) => (y) { y = Less(a, b) }",
                                               "(float[N,8] a) => (y) <float b = {0}> { y = GreaterOrEqual(a, b) }",
                                               "(float[N,8] a) => (y) <float b = {0.5}> { y = Greater(a, b) }",
                                               "(float[N,8] a, float[8] b) => (y) { c = Floor(a) d = Floor(b) p = "
                                               "Reciprocal(c) q = Reciprocal(d) y = Equal(p, q) }"};
  const std::vector<std::string_view> nan_test{"(float[3] a) => (y) { b = Identity(a) y = Equal(a, b) }"};
  rules.push_back({
      .name = "comparison-via-floor",
      .roots = comparisons,
      .identity = "[a >= b] = 1 + Clip(Floor(a - b), -1, 0) and so on, for operands that are not NaN",
      .fires = on_reals,
      .declines = nan_test,
      .build = [](const Node& n, Builder& b) -> Outcome {
        return compare_with(n, b, [](Expr gap) { return clip(floor(gap), -1, 0) + 1; });
      },
  });
  rules.push_back({
      .name = "comparison-via-pow",
      .roots = comparisons,
      .identity = "[a >= b] = 0^Relu(b - a) and so on, for operands that are not NaN",
      .fires = on_reals,
      .declines = nan_test,
      .build = [](const Node& n, Builder& b) -> Outcome {
        return compare_with(n, b, [](Expr gap) { return binary("Pow", scalar_like(gap, 0), relu(-gap)); });
      },
  });
  rules.push_back({
      .name = "comparison-via-clip",
      .roots = comparisons,
      .accuracy = Accuracy::exact,
      .identity = "[a >= b] = Clip(a - b + 1, 0, 1) and so on, for whole numbers",
      .fires = {"(int8[N,8] ni, int8[8] nj) => (y) { a = Cast<to = 1>(ni) b = Cast<to = 1>(nj) y = LessOrEqual(a, b) }",
                "(int64[N,8] ni) => (y) <float b = {0}> { a = Cast<to = 1>(ni) y = Equal(a, b) }"},
      .declines = {"(float[3] a, float[3] b) => (y) { y = Less(a, b) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(bounds(b.input(0)).whole && bounds(b.input(1)).whole, "the operands must be whole numbers");
        return compare_with(n, b, [](Expr gap) { return clip(gap + 1, 0, 1); });
      },
  });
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

void add_selections(Rules& rules) {
  rules.push_back({
      .name = "where-via-products",
      .roots = "Where",
      .accuracy = Accuracy::exact,
      .identity = "Where(c, a, b) = c a + (1 - c) b, where both choices are provably finite",
      .fires = {"(bool[N,8] c) => (y) <float a = {0}, float b = {-3.4e38}> { y = Where(c, a, b) }",
                "(bool[N,1] c, int64[8] na, int64[8] nb) => (y) { y = Where(c, na, nb) }",
                "(bool[8] c) => (y) <float a = {1}, float[1,1] b = {0}> { y = Where(c, a, b) }"},
      .declines = {"(bool[3] c, float[3] a) => (y) <float b = {0}> { y = Where(c, a, b) }",
                   "(bool[3] c) => (y) <float a = {0}, float b = {-inf}> { y = Where(c, a, b) }"},
      .build = where_via_products,
  });
  rules.push_back({
      .name = "where-via-extrema",
      .roots = "Where",
      .accuracy = Accuracy::exact,
      .identity = "Where(c, a, b) = Max(Min(a, g), Min(b, -g)) with g = (c - 1/2) inf, where neither choice can be NaN",
      .fires = {"(bool[N,8] c, float[8] A) => (y) <float b = {-inf}> { y = Where(c, A, b) }"},
      .declines = {"(bool[3] c, float[3] a) => (y) <float b = {0}> { y = Where(c, a, b) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        require(is_never_nan(b.input(1)) && is_never_nan(b.input(2)), "the choice not taken may be NaN");
        return select_by_extrema(b);
      },
  });
  rules.push_back({
      .name = "where-via-extrema-without-nan",
      .roots = "Where",
      .accuracy = Accuracy::approximate,
      .identity = "The same for any choices: exact unless the one not taken is NaN",
      .fires = {"(bool[N,8] c, float[N,8] a) => (y) <float b = {-inf}> { y = Where(c, a, b) }"},
      .build = [](const Node&, Builder& b) -> Outcome { return select_by_extrema(b); },
  });
  rules.push_back({
      .name = "where-as-slices",
      .roots = "Where",
      .accuracy = Accuracy::exact,
      .identity = "A constant condition, such as a causal mask, is a few runs, and each is a Slice of one choice",
      .fires =
          {"(float[N,2,3,3] a) => (y) <bool[1,3,3] c = {1,0,0,1,1,0,1,1,1}, float b = {-inf}> { y = Where(c, a, b) }",
           "(float[2,4] a, float[4] b) => (y) <bool[2,1] c = {0,1}> { y = Where(c, a, b) }"},
      .declines = {"(bool[3] c, float[3] a, float[3] b) => (y) { y = Where(c, a, b) }"},
      .build = where_as_slices,
  });
  rules.push_back({
      .name = "where-via-powers",
      .roots = "Where",
      .identity = "Where(c, a, b) = a^c b^(1 - c), since even infinity and NaN to the power 0 are 1",
      .fires = {"(bool[N,8] c, float[N,8] a) => (y) <float b = {-inf}> { y = Where(c, a, b) }",
                "(bool[N,8] c, float[N,8] b) => (y) <float a = {inf}> { y = Where(c, a, b) }",
                "(bool[N,1] c, float[8] b) => (y) <float a = {-3.4e38}> { y = Where(c, a, b) }",
                "(float[N,8] x) => (y) <float z = {0}> { c = Greater(x, z) a = Log(x) y = Where(c, a, z) }",
                "(bool[N,8] c, float[8] a, float[N,1] b) => (y) { y = Where(c, a, b) }"},
      .build = where_via_powers,
  });
  rules.push_back({
      .name = "where-via-gather",
      .roots = "Where",
      .accuracy = Accuracy::exact,
      .identity = "Where(c, a, b) = GatherElements(stack(b, a), c)",
      .fires = {"(bool[N,1] c, float[N,8] a, float b) => (y) { y = Where(c, a, b) }"},
      .build = where_via_gather,
  });
}

}  // namespace

void add_mask_rules(Rules& rules) {
  add_comparisons(rules);
  add_selections(rules);
}

}  // namespace onnxfit::math
