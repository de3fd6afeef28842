// Squares, epsilons and variances. These repairs take their scales from the tensors themselves, so they need no
// samples.
#include <algorithm>
#include <cmath>

#include "ops/ranges.hpp"
#include "patterns/matching.hpp"
#include "precision/repairs.hpp"
#include "rewrite/expressions.hpp"

namespace onnxfit::float16 {
namespace {

/// Its square is a quarter of float16's range.
constexpr double largest_base = 128;

/// Sqrt(reduction(x^2) + epsilon).
struct RootOfSquares {
  Value* x = nullptr;
  const Node* reduction = nullptr;
  Ints axes;
  double epsilon = 0;
};

std::optional<RootOfSquares> as_root_of_squares(const Node& root) {
  if (root.op != "Sqrt" || root.output()->dtype() != DType::float32) return std::nullopt;
  const math::Affine total = math::affine_of(root.input(0));
  if (total.scale != 1 || total.shift < 0) return std::nullopt;
  for (const OpId op : {OpId("ReduceMean"), OpId("ReduceSum")}) {
    const math::Reduced squares = math::as_reduction(total.base, op);
    Value* x = math::base_of_square(squares.x);
    if (x) return RootOfSquares{x, total.base->producer(), squares.axes, total.shift};
  }
  return std::nullopt;
}

/// Sqrt(R(x^2) + e) = s Sqrt(R((x / s)^2) + (Sqrt(e) / s)^2) for any s > 0.
Outcome with_scaled_squares(const Node& root, Builder& b) {
  const RootOfSquares norm = require(as_root_of_squares(root), "it must be the root of squares");
  const Expr x = b.use(norm.x);
  // Of n elements, none exceeds n times the mean. More devices have a mean than a maximum.
  const double count = reduced_count(*norm.reduction).value_or(largest_base * largest_base);
  const double widening = std::clamp(std::exp2(std::ceil(std::log2(count / largest_base))), 1.0, largest_base);
  const double least = std::sqrt(norm.epsilon);
  // It is kept finite, or one infinite element would turn the others into NaN.
  const Expr mean = clip(reduce("ReduceMean", unary("Abs", x), norm.axes, true) * widening, 0, largest);
  const Expr size = mean + std::max(least, smallest_normal);
  const Expr scaled = x / size;
  Expr total = reduce(norm.reduction->op, scaled * scaled, norm.axes, true);
  if (least > 0) {
    const Expr share = least / size;
    total = total + (share * share);
  }
  return unary("Sqrt", total) * size;
}

/// x + epsilon or Max(x, epsilon), for an x that is not negative.
struct Guard {
  Value* x = nullptr;
  double epsilon = 0;
  bool is_added = false;
};

std::optional<Guard> as_vanishing_guard(const Node& division) {
  if (division.op != "Div" || division.output()->dtype() != DType::float32) return std::nullopt;
  const Node* node = division.input(1)->producer();
  if (node && node->op == "Expand") node = node->input(0)->producer();
  if (!node || !node->is_any("Add Max Clip") || !node->input(1)) return std::nullopt;
  if (node->input(2) && !(node->op == "Clip" && node->input(2)->scalar() > 1e38)) return std::nullopt;
  const size_t slot = node->input(1)->scalar() ? 1 : 0;
  const double epsilon = node->input(slot)->scalar().value_or(0);
  Value* x = node->input(1 - slot);
  const bool is_added = node->op == "Add";
  if (epsilon <= 0 || epsilon >= smallest_subnormal || (is_added && range_of(*x).low < 0)) return std::nullopt;
  return Guard{x, epsilon, is_added};
}

/// a / (x + e) = (a / s) / h / h, where s = x + 2^-14 and h^2 = (x + e) / s. That is at least e 2^14, and is formed
/// another 2^14 times larger.
Outcome with_surviving_epsilon(const Node& division, Builder& b) {
  const Guard guard = require(as_vanishing_guard(division), "its divisor must have an epsilon that vanishes");
  const double least = guard.epsilon / smallest_normal;
  const double lift = largest_base * largest_base;
  require(least * lift >= smallest_subnormal, "the epsilon is too small");
  const Expr x = b.use(guard.x);
  const auto at_least = [&](Expr value, double low) { return b.op("Clip", {value, scalar_like(value, low)}); };
  const Expr size = guard.is_added ? x + smallest_normal : at_least(x, smallest_normal);
  const Expr share = x / size;
  const Expr lifted =
      guard.is_added ? (share * (lift * (1 - least))) + (least * lift) : at_least(share * lift, least * lift);
  const Expr root = unary("Sqrt", lifted) * (1 / largest_base);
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
  const std::optional<RootOfSquares> norm = as_root_of_squares(node);
  if (!norm) return false;
  const std::optional<Range> x = measured(ranges, *norm->x);
  const std::optional<Range> total = measured(ranges, *node.input(0));
  if (x && total) {
    const double most = std::max(magnitude(*x) * magnitude(*x), total->high);
    // Subnormal numbers from here on have at least four bits.
    return most * headroom > largest || total->low < 16 * smallest_subnormal;
  }
  const double terms = norm->reduction->op == "ReduceSum" ? reduced_count(*norm->reduction).value_or(HUGE_VAL) : 1;
  return std::pow(magnitude(range_of(*norm->x)), 2) * terms > largest || norm->epsilon < smallest_subnormal;
}

const Rule& surviving_epsilon_rule() {
  static const Rule rule{.name = "float16-epsilon", .roots = "Div", .build = with_surviving_epsilon};
  return rule;
}

bool has_vanishing_epsilon(const Node& node, const Ranges& ranges) {
  const std::optional<Guard> guard = as_vanishing_guard(node);
  return guard && measured(ranges, *guard->x).value_or(range_of(*guard->x)).low < smallest_normal * headroom;
}

}  // namespace onnxfit::float16
