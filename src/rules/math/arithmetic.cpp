// The four operations, signs and extrema.
#include <cmath>

#include "rules/math/common.hpp"
#include "rules/math/nan_guard.hpp"

namespace onnxfit::math {
namespace {

/// Unsigned integers have no Neg, but wrap around just as well.
Expr negated(Expr x) { return is_unsigned(x.dtype()) ? binary("Sub", scalar_like(x, 0), x) : -x; }

/// The reciprocal of a constant, if that loses no precision. Zero and infinity swap exactly.
Expr inverted(Expr constant) {
  accept(Types::floats, constant);
  const double limit = highest_value(constant.dtype()) / 4;
  std::vector<double> elements = constant.doubles();
  for (double& element : elements) {
    const double size = std::abs(element);
    require(size == 0 || size == infinity || (size < limit && size > 1 / limit),
            "the constant is too large or too tiny");
    element = 1 / element;
  }
  return constant.builder().constant(constant.dtype(), constant.dims(), elements);
}

Expr fold_pairs(OpId op, const Exprs& operands) {
  Expr result = operands.front();
  for (size_t i = 1; i < operands.size(); ++i) result = binary(op, result, operands[i]);
  return result;
}

Outcome sign_via_comparisons(const Node& /*root*/, Builder& b) {
  const Expr x = accept(Types::ordered_numbers, b.input(0));
  const bool has_negatives = bounds(x).low < 0;
  if (bounds(x).whole) return has_negatives ? clip(x, -1, 1) : at_most(x, 1);
  const Expr is_positive = binary("Greater", x, 0);
  if (may_be_nan(x)) {
    return where(is_positive, scalar_like(x, 1),
                 has_negatives ? where(binary("Less", x, 0), scalar_like(x, -1), x) : x);
  }
  const Expr positive = indicator(is_positive, x.dtype());
  return has_negatives ? positive - indicator(binary("Less", x, 0), x.dtype()) : positive;
}

Outcome extremum_via_where(const Node& root, Builder& b) {
  require(root.inputs().size() == 2, "it must have two operands");
  // The operand that may be NaN is the one kept when the comparison fails.
  const size_t kept = b.input(0).is_constant() || (!may_be_nan(b.input(0)) && may_be_nan(b.input(1))) ? 1 : 0;
  const Expr x = accept(Types::signed_numbers, b.input(kept));
  const Expr other = b.input(1 - kept);
  const Expr unless_beaten = may_be_nan(other) ? where(binary("Equal", other, other), x, other) : x;
  return where(binary(root.op == "Max" ? OpId("Less") : "Greater", x, other), other, unless_beaten);
}

/// ONNX Runtime's Max passes NaN on, but its ReduceMax mostly skips it.
Outcome extremum_via_reduction(const Node& root, Builder& b) {
  Exprs layers = b.inputs();
  for (Expr& layer : layers) layer = unsqueeze(broadcast_to_output(accept(Types::signed_numbers, layer)), {0});
  return reduce(OpId::intern("Reduce" + root.op.name()), concat(layers, 0), {0}, false);
}

}  // namespace

void add_arithmetic_rules(Rules& rules) {
  rules.push_back({
      .name = "double-via-mul",
      .roots = "Add",
      .accuracy = Accuracy::exact,
      .identity = "x + x = 2 x",
      .fires = {"(float[N,3] x) => (y) { y = Add(x, x) }"},
      .declines = {"(float[3] a, float[3] b) => (y) { y = Add(a, b) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        if (n.input(0) != n.input(1)) return decline("the terms must be the same");
        return accept(Types::floats, b.input(0)) * 2;
      },
  });
  rules.push_back({
      .name = "add-via-sub",
      .roots = "Add",
      .accuracy = Accuracy::exact,
      .identity = "a + b = a - (-b)",
      .fires = {"(float[N,3] a, float[3] b) => (y) { y = Add(a, b) }",
                "(float[3] A, float[N,3] b) => (y) { y = Add(A, b) }",
                "(uint8[3] na) => (y) <uint8[3] b = {0, 7, 255}> { y = Add(na, b) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr first = accept(Types::numbers, b.input(0));
        const Expr second = b.input(1);
        const bool flip_first = first.is_constant() || (!second.is_constant() && first.rank() < second.rank());
        return flip_first ? second - negated(first) : first - negated(second);
      },
  });
  rules.push_back({
      .name = "sub-via-add",
      .roots = "Sub",
      .accuracy = Accuracy::exact,
      .identity = "a - b = a + (-b)",
      .fires = {"(float[N,3] a, float[3] b) => (y) { y = Sub(a, b) }",
                "(float[3] A, float[N,3] b) => (y) { y = Sub(A, b) }",
                "(uint8[3] na) => (y) <uint8[3] b = {0, 7, 255}> { y = Sub(na, b) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr first = accept(Types::numbers, b.input(0));
        return first.is_constant() ? negated(b.input(1)) + first : first + negated(b.input(1));
      },
  });
  rules.push_back({
      .name = "add-via-sum",
      .roots = "Add",
      .accuracy = Accuracy::exact,
      .identity = "a + b = Sum(a, b)",
      .fires = {"(float[N,3] a, float[3] b) => (y) { y = Add(a, b) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        return binary("Sum", accept(Types::floats, b.input(0)), b.input(1));
      },
  });
  rules.push_back({
      .name = "sum-via-add",
      .roots = "Sum Mean",
      .identity = "Sum(a, b, ...) = a + b + ..., and Mean is that sum over the count",
      .fires = {"(float[N,3] a, float[3] b, float c) => (y) { y = Sum(a, b, c) }",
                "(float[N,3] a, float[N,3] b, float[N,3] c) => (y) { y = Mean(a, b, c) }",
                "(float[3] a) => (y) { y = Mean(a) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Exprs terms = b.inputs();
        accept(Types::wide_floats, terms.front());
        return fold_pairs("Add", terms) * (n.op == "Mean" ? 1.0 / static_cast<double>(terms.size()) : 1);
      },
  });
  rules.push_back({
      .name = "div-via-mul",
      .roots = "Div",
      .identity = "a / b = a Reciprocal(b), unless b is subnormal",
      .fires = {"(float[N,3] a, float[3] B) => (y) { y = Div(a, B) }",
                "(float[N,3] a, float[N,1] b) => (y) { y = Div(a, b) }"},
      .declines = {"(int32[3] a, int32[3] b) => (y) { y = Div(a, b) }",
                   "(float[3] a) => (y) <float b = {3e38}> { y = Div(a, b) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr divisor = b.input(1);
        if (divisor.is_constant()) return b.input(0) * inverted(divisor);
        return unary("Reciprocal", accept(Types::wide_floats, divisor)) * b.input(0);
      },
  });
  rules.push_back({
      .name = "mul-via-div",
      .roots = "Mul",
      .identity = "a b = a / (1 / b), unless b is subnormal",
      .fires = {"(float[N,3] a) => (y) <float[3] b = {0, -3, 1e-9}> { y = Mul(b, a) }",
                "(float[N,3] a, float[N,1] b) => (y) { y = Mul(a, b) }"},
      .declines = {"(int8[3] i) => (y) <float k = {3}> { a = Cast<to = 1>(i) y = Mul(a, k) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require_fractional(n);
        if (b.input(0).is_constant() || b.input(1).is_constant()) {
          const auto [x, factor] = with_constant(b);
          return x / inverted(factor);
        }
        // The reciprocal of the very largest numbers is subnormal, but four times it is not.
        const double lift = bounds(b.input(1)).within(-1e37, 1e37) ? 1 : 4;
        return (b.input(0) / (lift / accept(Types::wide_floats, b.input(1)))) / (1 / lift);
      },
  });
  rules.push_back({
      .name = "reciprocal-via-div",
      .roots = "Reciprocal",
      .accuracy = Accuracy::exact,
      .identity = "Reciprocal(x) = 1 / x",
      .build = [](const Node&, Builder& b) -> Outcome { return 1 / accept(Types::floats, b.input(0)); },
  });
  rules.push_back({
      .name = "neg-via-mul",
      .roots = "Neg",
      .accuracy = Accuracy::exact,
      .identity = "-x = x (-1)",
      .fires = {"(float[N,3] x) => (y) { y = Neg(x) }", "(int64[3] nx) => (y) { y = Neg(nx) }"},
      .build = [](const Node&, Builder& b) -> Outcome { return binary("Mul", accept(Types::numbers, b.input(0)), -1); },
  });
  rules.push_back({
      .name = "neg-via-sub",
      .roots = "Neg",
      .accuracy = Accuracy::exact,
      .identity = "-x = -0 - x",
      .fires = {"(float[N,3] x) => (y) { y = Neg(x) }", "(int8[3] nx) => (y) { y = Neg(nx) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::numbers, b.input(0));
        return binary("Sub", scalar_like(x, -0.0), x);
      },
  });
  rules.push_back({
      .name = "abs-via-max",
      .roots = "Abs",
      .accuracy = Accuracy::exact,
      .identity = "|x| = Max(x, -x)",
      .fires = {"(float[N,3] x) => (y) { y = Abs(x) }", "(uint8[3] nx) => (y) { y = Abs(nx) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::ordered_numbers, b.input(0));
        return is_unsigned(x.dtype()) ? x : binary("Max", x, -x);
      },
  });
  rules.push_back({
      .name = "abs-via-leaky-relu",
      .roots = "Abs",
      .accuracy = Accuracy::exact,
      .identity = "|x| = LeakyRelu(x; -1)",
      .build = [](const Node&, Builder& b) -> Outcome {
        return unary("LeakyRelu", accept(Types::narrow_floats, b.input(0)), {{"alpha", -1.0}});
      },
  });
  rules.push_back({
      .name = "sign-via-comparisons",
      .roots = "Sign",
      .accuracy = Accuracy::exact,
      .identity = "Sign(x) = [x > 0] - [x < 0], by a Where that keeps NaN, and Clip(x, -1, 1) for whole numbers",
      .fires = {"(float[N,3] x) => (y) { y = Sign(x) }", "(int32[5] nx) => (y) { y = Sign(nx) }",
                "(uint8[5] nx) => (y) { y = Sign(nx) }",
                "(float[N,3] x, float[3,3] W) => (y) { h = MatMul(x, W) y = Sign(h) }"},
      .build = sign_via_comparisons,
  });
  const std::vector<std::string_view> signs{"(float[N,3] x) => (y) { y = Sign(x) }",
                                            "(float[N,3] x) => (y) { r = Relu(x) y = Sign(r) }"};
  rules.push_back({
      .name = "sign-via-floor",
      .roots = "Sign",
      .accuracy = Accuracy::exact,
      .identity = "Sign(x) = Clip(Floor(x), -1, 0) - Clip(Floor(-x), -1, 0), which keeps NaN",
      .fires = signs,
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        const Expr minus_positive = clip(floor(-x), -1, 0);
        return (bounds(x).low >= 0 ? scalar_like(x, 0) : clip(floor(x), -1, 0)) - minus_positive;
      },
  });
  rules.push_back({
      .name = "sign-via-pow",
      .roots = "Sign",
      .identity = "Sign(x) = 0^Relu(-x) - 0^Relu(x), which keeps NaN",
      .fires = signs,
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        const auto is_zero = [&](Expr size) { return binary("Pow", scalar_like(x, 0), size); };
        if (bounds(x).low >= 0) return 1 - is_zero(x);
        const Expr not_negative = is_zero(relu(-x));
        return not_negative - is_zero(relu(x));
      },
  });
  rules.push_back({
      .name = "extremum-in-pairs",
      .roots = "Max Min",
      .accuracy = Accuracy::exact,
      .identity = "Max(a, b, c, ...) = Max(Max(a, b), c) ..., and Min likewise",
      .fires = {"(float[N,3] a, float[3] b, float c) => (y) { y = Max(a, b, c) }",
                "(float[3] a) => (y) { y = Min(a) }"},
      .declines = {"(float[3] a, float[3] b) => (y) { y = Max(a, b) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.inputs().size() != 2, "it has two operands already");
        return fold_pairs(n.op, b.inputs());
      },
  });
  rules.push_back({
      .name = "extremum-mirrored",
      .roots = "Max Min",
      .accuracy = Accuracy::exact,
      .identity = "Max(a, b) = -Min(-a, -b), and the reverse",
      .fires = {"(float[N,3] a, float[3] b) => (y) { y = Max(a, b) }",
                "(uint8[3] na, uint8[3] nb) => (y) { y = Min(na, nb) }",
                "(int64[3] na, int64[3] nb) => (y) { y = Min(na, nb) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        Exprs operands = b.inputs();
        for (Expr& operand : operands) operand = mirrored(accept(Types::ordered_numbers, operand));
        return mirrored(b.op(n.op == "Max" ? OpId("Min") : "Max", operands));
      },
  });
  rules.push_back({
      .name = "extremum-via-where",
      .roots = "Max Min",
      .accuracy = Accuracy::exact,
      .identity = "Max(a, b) = Where(a < b, b, a), and Min likewise; one more Where keeps NaN in b",
      .fires = {"(float[N,3] a, float[3] b) => (y) { y = Max(a, b) }",
                "(int64[3] na, int64[3] nb) => (y) { y = Min(na, nb) }"},
      .build = extremum_via_where,
  });
  add_nan_guarded<extremum_via_reduction>(
      rules,
      {
          .name = "extremum-via-reduction",
          .roots = "Max Min",
          .accuracy = Accuracy::exact,
          .identity = "Max(a, b, ...) = ReduceMax of the stacked operands, and Min likewise, where none may be NaN",
          .fires = {"(float[N,3] x, float[3,3] W, float[3] B, float C) => (y) { a = MatMul(x, W) y = Max(a, B, C) }",
                    "(int32[3] na, int32[3] nb) => (y) { y = Min(na, nb) }"},
      },
      {"extremum-via-reduction-without-nan", {"(float[N,3] a, float[3] b, float[N,1] c) => (y) { y = Max(a, b, c) }"}});
}

}  // namespace onnxfit::math
