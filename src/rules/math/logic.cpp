// Comparisons and booleans in terms of each other. All of these treat NaN as the original does.

#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

bool looks_down(const Node& comparison) { return comparison.op.name().starts_with("Less"); }
bool is_strict(const Node& comparison) { return !comparison.op.name().ends_with("OrEqual"); }
OpId comparison(bool down, bool strict) {
  if (down) return strict ? OpId("Less") : "LessOrEqual";
  return strict ? OpId("Greater") : "GreaterOrEqual";
}

Outcome is_inf_via_comparisons(const Node& root, Builder& b) {
  const Expr x = accept(Types::wide_floats, b.input(0));
  const bool positive = root.int_attr("detect_positive") != 0;
  const bool negative = root.int_attr("detect_negative") != 0;
  if (!positive && !negative) return b.fill(DType::boolean, x.shape(), 0);
  if (!positive) return binary("Less", x, lowest_value(x.dtype()));
  return binary("Greater", negative ? abs(x) : x, highest_value(x.dtype()));
}

}  // namespace

void add_logic_rules(Rules& rules) {
  rules.push_back({
      .name = "comparison-swapped",
      .roots = "Less Greater LessOrEqual GreaterOrEqual",
      .accuracy = Accuracy::exact,
      .identity = "a < b is b > a, and a <= b is b >= a",
      .fires = {"(float[N,3] a, float[3] b) => (y) { y = Less(a, b) }",
                "(int32[N,3] na, int32[3] nb) => (y) { y = GreaterOrEqual(na, nb) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return binary(comparison(!looks_down(n), is_strict(n)), b.input(1), b.input(0));
      },
  });
  rules.push_back({
      .name = "comparison-negated",
      .roots = "Less Greater LessOrEqual GreaterOrEqual",
      .accuracy = Accuracy::exact,
      .identity = "a <= b is Not(a > b), and a < b is Not(a >= b), where neither can be NaN",
      .fires = {"(int32[N,3] na, int32[3] nb) => (y) { y = LessOrEqual(na, nb) }",
                "(int64[N,3] na, int64[3] nb) => (y) { y = Greater(na, nb) }"},
      .declines = {"(float[3] a, float[3] b) => (y) { y = LessOrEqual(a, b) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(is_never_nan(b.input(0)) && is_never_nan(b.input(1)), "an operand may be NaN");
        return negation(b.op(comparison(!looks_down(n), !is_strict(n)), b.inputs()));
      },
  });
  rules.push_back({
      .name = "comparison-with-equality",
      .roots = "Less Greater LessOrEqual GreaterOrEqual",
      .accuracy = Accuracy::exact,
      .identity = "a <= b is a < b or a = b, and a < b is a <= b but not a = b",
      .fires = {"(float[N,3] a, float[3] b) => (y) { y = GreaterOrEqual(a, b) }",
                "(float[N,3] a, float[3] b) => (y) { y = Less(a, b) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr other = b.op(comparison(looks_down(n), !is_strict(n)), b.inputs());
        const Expr equal = b.op("Equal", b.inputs());
        return is_strict(n) ? both(other, negation(equal)) : either(other, equal);
      },
  });
  rules.push_back({
      .name = "equal-via-order",
      .roots = "Equal",
      .accuracy = Accuracy::exact,
      .identity = "a = b is a <= b and a >= b; for booleans, Not(Xor(a, b))",
      .fires = {"(float[N,3] a, float[3] b) => (y) { y = Equal(a, b) }",
                "(int64[N,3] na, int64[3] nb) => (y) { y = Equal(na, nb) }",
                "(bool[N,3] a, bool[3] b) => (y) { y = Equal(a, b) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        if (b.input(0).dtype() == DType::boolean) return negation(b.op("Xor", b.inputs()));
        const Expr not_above = binary("LessOrEqual", accept(Types::numbers, b.input(0)), b.input(1));
        return both(not_above, b.op("GreaterOrEqual", b.inputs()));
      },
  });
  rules.push_back({
      .name = "is-nan-via-equal",
      .roots = "IsNaN",
      .accuracy = Accuracy::exact,
      .identity = "IsNaN(x) = Not(x = x)",
      .fires = {"(float[N,8] x) => (y) { r = Sqrt(x) y = IsNaN(r) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        return negation(binary("Equal", x, x));
      },
  });
  rules.push_back({
      .name = "is-inf-via-comparison",
      .roots = "IsInf",
      .accuracy = Accuracy::exact,
      .identity = "IsInf(x) = |x| > the largest finite number",
      .fires = {"(float[N,8] x) => (y) { f = Floor(x) r = Reciprocal(f) y = IsInf(r) }",
                "(float[N,8] x) => (y) { f = Ceil(x) r = Reciprocal(f) y = IsInf<detect_positive = 0>(r) }",
                "(float[N,8] x) => (y) { f = Floor(x) r = Reciprocal(f) y = IsInf<detect_negative = 0>(r) }"},
      .build = is_inf_via_comparisons,
  });
  rules.push_back({
      .name = "de-morgan",
      .roots = "And Or",
      .accuracy = Accuracy::exact,
      .identity = "And(a, b) = Not(Or(Not(a), Not(b))), and the reverse",
      .fires = {"(bool[N,8] a, bool[8] b) => (y) { y = And(a, b) }",
                "(bool[N,8] a, bool[8] b) => (y) { y = Or(a, b) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return negation(b.op(n.op == "And" ? OpId("Or") : "And", {negation(b.input(0)), negation(b.input(1))}));
      },
  });
  rules.push_back({
      .name = "xor-via-and-or",
      .roots = "Xor",
      .accuracy = Accuracy::exact,
      .identity = "Xor(a, b) = And(Or(a, b), Not(And(a, b)))",
      .fires = {"(bool[N,8] a, bool[8] b) => (y) { y = Xor(a, b) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        return b.op("And", {b.op("Or", b.inputs()), negation(b.op("And", b.inputs()))});
      },
  });
  rules.push_back({
      .name = "not-via-xor",
      .roots = "Not",
      .accuracy = Accuracy::exact,
      .identity = "Not(x) = Xor(x, true)",
      .fires = {"(bool[N,8] x) => (y) { y = Not(x) }"},
      .build = [](const Node&, Builder& b) -> Outcome { return binary("Xor", b.input(0), 1); },
  });
}

}  // namespace onnxfit::math
