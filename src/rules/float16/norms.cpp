// Squares, epsilons and variances. These repairs take their scales from the tensors themselves, so they need no
// samples.
#include <algorithm>
#include <cmath>

#include "ops/geometry.hpp"
#include "ops/patterns/matcher.hpp"
#include "ops/ranges.hpp"
#include "rewrite/expressions.hpp"
#include "rules/float16/repairs.hpp"

namespace onnxfit::float16 {
namespace {

/// Its square is a quarter of float16's range.
constexpr double largest_base = 128;

const Capture operand, squares, guarded;
const Number term;

/// Sqrt(R(x^2) + e).
Match as_root_of_squares(const Node& root) {
  static const Matcher pattern =
      unary("Sqrt", squares(reduce("ReduceMean ReduceSum", square(operand))) + term).when([](const Match& m) {
        return m[term] >= 0 && m[operand]->dtype() == DType::float32;
      });
  return pattern.match(root.output());
}

/// Sqrt(R(x^2) + e) = s Sqrt(R((x / s)^2) + (Sqrt(e) / s)^2) for any s > 0.
Outcome with_scaled_squares(const Node& root, Builder& b) {
  const Match m = as_root_of_squares(root);
  if (!m) return decline("it must be the root of squares");
  const Expr x = b.use(m[operand]);
  const Ints axes = *reduced_axes(m.node(squares));
  // Of n elements, none exceeds n times the mean. More devices have a mean than a maximum.
  const double count = reduced_count(m.node(squares)).value_or(largest_base * largest_base);
  const double widening = std::clamp(std::exp2(std::ceil(std::log2(count / largest_base))), 1.0, largest_base);
  const double least = std::sqrt(m[term]);
  // It is kept finite, or one infinite element would turn the others into NaN.
  const Expr mean = clip(reduce("ReduceMean", unary("Abs", x), axes, true) * widening, 0, largest);
  const Expr size = mean + std::max(least, smallest_normal);
  const Expr scaled = x / size;
  Expr total = reduce(m.node(squares).op, scaled * scaled, axes, true);
  if (least > 0) {
    const Expr share = least / size;
    total = total + (share * share);
  }
  return unary("Sqrt", total) * size;
}

/// a / (x + e) or a / Max(x, e), for an x that is not negative.
Match as_vanishing_guard(const Node& division) {
  static const Matcher guard = guarded(binary("Add Max Clip", operand, term)).when([](const Match& m) {
    const Node& node = m.node(guarded);
    return m[term] > 0 && m[term] < smallest_subnormal && m[operand]->dtype() == DType::float32 &&
           (node.op != "Add" || range_of(*m[operand]).low >= 0) && (!node.input(2) || node.input(2)->scalar() > 1e38);
  });
  static const Matcher pattern = Matcher() / (guard | unary("Expand", guard));
  return pattern.match(division.output());
}

/// a / (x + e) = (a / s) / h / h, where s = x + 2^-14 and h^2 = (x + e) / s. That is at least e 2^14, and is formed
/// another 2^14 times larger.
Outcome with_surviving_epsilon(const Node& division, Builder& b) {
  const Match m = as_vanishing_guard(division);
  if (!m) return decline("its divisor must have an epsilon that vanishes");
  const bool is_added = m.node(guarded).op == "Add";
  const double least = m[term] / smallest_normal;
  const double gain = largest_base * largest_base;
  require(least * gain >= smallest_subnormal, "the epsilon is too small");
  const Expr x = b.use(m[operand]);
  const auto at_least = [&](Expr value, double low) { return b.op("Clip", {value, scalar_like(value, low)}); };
  const Expr size = is_added ? x + smallest_normal : at_least(x, smallest_normal);
  const Expr share = x / size;
  const Expr enlarged =
      is_added ? (share * (gain * (1 - least))) + (least * gain) : at_least(share * gain, least * gain);
  const Expr root = unary("Sqrt", enlarged) * (1 / largest_base);
  return expand(b.input(0) / size / root / root, b.output_shape());
}

/// Only scale / Sqrt(variance + epsilon) counts, so both shrink together.
Outcome with_finite_variance(const Node& norm, Builder& b) {
  std::vector<double> variance = b.input(4).doubles();
  require(std::ranges::any_of(variance, [](double each) { return each > largest; }), "a variance must be too large");
  std::vector<double> scale = b.input(1).doubles();
  require(scale.size() == variance.size() && norm.int_attr("training_mode") == 0, "it must use fixed statistics");
  const double epsilon = norm.float_attr("epsilon");
  for (size_t i = 0; i < scale.size(); ++i) {
    const double held = std::min(variance[i], largest_base * largest_base);
    scale[i] *= std::sqrt((held + epsilon) / (variance[i] + epsilon));
    variance[i] = held;
  }
  Exprs operands = b.inputs();
  operands[1] = b.constant(operands[1].dtype(), operands[1].dims(), scale);
  operands[4] = b.constant(operands[4].dtype(), operands[4].dims(), variance);
  return b.like(norm, operands);
}

}  // namespace

const Rule& finite_variance_rule() {
  static const Rule rule{.name = "float16-variance", .roots = "BatchNormalization", .build = with_finite_variance};
  return rule;
}

const Rule& scaled_squares_rule() {
  static const Rule rule{.name = "float16-scale-squares", .roots = "Sqrt", .build = with_scaled_squares};
  return rule;
}

bool has_hazardous_squares(const Node& node, const Ranges& ranges) {
  const Match m = as_root_of_squares(node);
  if (!m) return false;
  const std::optional<Range> x = measured(ranges, *m[operand]);
  const std::optional<Range> total = measured(ranges, *node.input(0));
  if (x && total) {
    const double most = std::max(magnitude(*x) * magnitude(*x), total->high);
    // Subnormal numbers from here on have at least four bits.
    return most * headroom > largest || total->low < 16 * smallest_subnormal;
  }
  const double terms = m.node(squares).op == "ReduceSum" ? reduced_count(m.node(squares)).value_or(HUGE_VAL) : 1;
  return std::pow(magnitude(range_of(*m[operand])), 2) * terms > largest || m[term] < smallest_subnormal;
}

const Rule& surviving_epsilon_rule() {
  static const Rule rule{.name = "float16-epsilon", .roots = "Div", .build = with_surviving_epsilon};
  return rule;
}

bool has_vanishing_epsilon(const Node& node, const Ranges& ranges) {
  const Match m = as_vanishing_guard(node);
  return m && measured(ranges, *m[operand]).value_or(range_of(*m[operand])).low < smallest_normal * headroom;
}

}  // namespace onnxfit::float16
