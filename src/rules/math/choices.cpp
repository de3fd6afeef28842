// Where without Where. The choice not taken may be NaN or infinite, and must not reach the result.
#include <algorithm>

#include "ops/patterns/matcher.hpp"
#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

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
  // A constant factor of infinity would be merged with the shift before it, into NaN.
  const Expr side = weight_of_first(b) - 0.5;
  const Expr gate = side / ((side * side) - 0.25);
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

/// `first` where the weight is 1 and `second` where it is 0. NaN where the weight and a choice are.
Expr select_by_powers(Expr weight, Expr first, Expr second) {
  accept(Types::floats, first);
  return broadcast_to_output(
      first.builder().op("Mul", {choice_or_one(first, weight), choice_or_one(second, 1 - weight)}));
}

/// Whether `value` is NaN wherever `source` is, as far as a few elementwise steps show.
bool passes_nan_on(const Value* value, const Value* source, int steps = 6) {
  if (value == source) return true;
  const Node* node = value->producer();
  return steps > 0 && node &&
         node->is_any("Abs Add Div Exp Log Mul Neg Reciprocal Relu Sigmoid Softplus Sqrt Sub Tanh") &&
         std::ranges::any_of(node->inputs(),
                             [&](const Value* input) { return passes_nan_on(input, source, steps - 1); });
}

/// A comparison with NaN picks the second choice. If that is NaN too, arithmetic gives the same answer.
Outcome piecewise_via_sign(const Node& root, Builder& b) {
  const Node* test = root.input(0)->producer();
  if (!test || !test->is_any("Less Greater LessOrEqual GreaterOrEqual"))
    return decline("it does not follow a comparison");
  const bool looks_down = test->op.name().starts_with("Less");
  const Expr larger = b.use(test->input(looks_down ? 1 : 0));
  const Expr smaller = b.use(test->input(looks_down ? 0 : 1));
  if (!may_be_nan(larger) && !may_be_nan(smaller)) return decline("no operand may be NaN");
  static const Capture x;
  static const Matcher without_sign = unary("Abs Neg", x) | x;
  for (Value* operand : test->inputs()) {
    if (may_be_nan(b.use(operand)) && !passes_nan_on(root.input(2), without_sign.match(operand)[x])) {
      return decline("the comparison stops NaN");
    }
  }
  require(accept(Types::floats, larger).dtype() == b.input(1).dtype(), "the choices must have the operands' type");
  if (root.input(1) == test->input(0) && root.input(2) == test->input(1)) {
    return binary(looks_down ? OpId("Min") : "Max", b.input(2), b.input(1));
  }
  if (root.input(1) == test->input(1) && root.input(2) == test->input(0)) {
    return binary(looks_down ? OpId("Max") : "Min", b.input(2), b.input(1));
  }
  if (test->op.name().ends_with("OrEqual")) {
    return select_by_powers(heaviside(signed_gap(smaller, larger)), b.input(2), b.input(1));
  }
  return select_by_powers(heaviside(signed_gap(larger, smaller)), b.input(1), b.input(2));
}

Outcome extremum_via_powers(const Node& root, Builder& b) {
  require(root.inputs().size() == 2, "it must have two operands");
  const Expr first = accept(Types::floats, b.input(0));
  const Expr second = b.input(1);
  const Expr lead = root.op == "Max" ? signed_gap(first, second) : signed_gap(second, first);
  return select_by_powers(heaviside(lead), first, second);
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

}  // namespace

void add_choice_rules(Rules& rules) {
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
      .identity = "Where(c, a, b) = Max(Min(a, g), Min(b, -g)) with g = (c - 1/2) / 0, where neither choice can be NaN",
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
      .build = [](const Node&, Builder& b) -> Outcome {
        accept(Types::floats, b.input(1));
        return select_by_powers(weight_of_first(b), b.input(1), b.input(2));
      },
  });
  rules.push_back({
      .name = "where-via-gather",
      .roots = "Where",
      .accuracy = Accuracy::exact,
      .identity = "Where(c, a, b) = GatherElements(stack(b, a), c)",
      .fires = {"(bool[N,1] c, float[N,8] a, float b) => (y) { y = Where(c, a, b) }"},
      .build = where_via_gather,
  });
  rules.push_back({
      .name = "piecewise-via-sign",
      .roots = "Where",
      .kind = Rule::Kind::fusion,
      .identity = "Where(a > b, p, q) = p^w q^(1 - w) with w = Sign(Relu(a - b)), or Max(a, b) if it picks the larger, "
                  "where q is NaN whenever a or b is",
      .fires = {"(float[N,8] x) => (y) <float z = {0}> { c = Less(x, z) y = Where(c, z, x) }",
                "(float[N,8] x, float[8] B) => (y) { c = LessOrEqual(B, x) y = Where(c, B, x) }",
                "(float[N,8] x, float[8] B) => (y) { c = Greater(B, x) y = Where(c, B, x) }",
                "(float[N,8] x) => (y) <float k = {1}> { c = Greater(x, k) e = Exp(x) y = Where(c, x, e) }",
                "(float[N,8] x) => (y) <float k = {1}> { a = Abs(x) c = GreaterOrEqual(a, k) s = Mul(x, x) y = "
                "Where(c, k, s) }"},
      .declines = {"(float[3] x) => (y) <float z = {0}> { c = Greater(x, z) y = Where(c, x, z) }",
                   "(float[3] a, float[3] b) => (y) { c = Greater(a, b) y = Where(c, a, b) }"},
      .build = piecewise_via_sign,
  });
  rules.push_back({
      .name = "extremum-via-powers",
      .roots = "Max Min",
      .identity = "Max(a, b) = a^w b^(1 - w) with w = Sign(Relu(a - b)), and Min likewise; it keeps NaN and infinities",
      .fires = {"(float[N,8] a, float[8] b) => (y) { y = Max(a, b) }",
                "(float[N,8] a, float[8] B) => (y) { y = Min(a, B) }"},
      .build = extremum_via_powers,
  });
}

}  // namespace onnxfit::math
