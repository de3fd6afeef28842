// Attention masks of the lowest float. In float32 such a mask absorbs the score that it is added to, so a wholly masked
// row comes out uniform. A smaller mask does that only if the score is first multiplied by 0.
#include <algorithm>
#include <cmath>

#include "ops/ranges.hpp"
#include "ops/traits.hpp"
#include "rewrite/expressions.hpp"
#include "rules/float16/repairs.hpp"

namespace onnxfit::float16 {
namespace {

constexpr int most_steps = 16;
/// Larger constants are weights.
constexpr int64_t most_elements_read = 1 << 22;
/// What all the masks of one score add up to.
constexpr double lowest_score = -60000;
/// From here on, float32's steps are wider than ordinary scores.
constexpr double absorbing_mask = -1e8;

/// A value as `rest` plus `count` times a mask.
struct Masked {
  /// Omitted for 0.
  Expr rest;
  /// Omitted if there is no mask.
  Expr count;
  int most_masks = 0;
  double mask = 0;
};

bool is_mask(double element) { return element < -largest && std::isfinite(element); }

Expr sum(Expr a, Expr b) { return a && b ? a + b : a ? a : b; }

Masked split_constant(Builder& b, Value& value) {
  if (value.known->size() > most_elements_read) return {b.use(&value)};
  std::vector<double> rest = value.known->doubles();
  const auto first = std::ranges::find_if(rest, is_mask);
  if (first == rest.end() || std::ranges::any_of(rest, [](double e) { return std::isinf(e); })) return {b.use(&value)};
  const double mask = *first;
  std::vector<double> count(rest.size());
  for (size_t i = 0; i < rest.size(); ++i) {
    if (!is_mask(rest[i])) continue;
    count[i] = 1;
    rest[i] = 0;
  }
  const auto table = [&](const std::vector<double>& all) {
    return b.constant(value.dtype(), value.known->dims(), all);
  };
  const bool has_rest = std::ranges::any_of(rest, [](double element) { return element != 0; });
  return {has_rest ? table(rest) : Expr(), table(count), 1, mask};
}

Masked split_masks(Builder& b, Value& value, int steps);

std::optional<Masked> split_product(Builder& b, const Node& node, int steps) {
  for (const size_t slot : {0, 1}) {
    if (node.op == "Div" && slot == 1) break;
    Value& factor = *node.input(1 - slot);
    const bool is_gate = node.op == "Mul" && range_of(factor).whole && !factor.scalar();
    if (!is_gate && !(factor.scalar() > 0)) continue;
    Masked x = split_masks(b, *node.input(slot), steps);
    if (!x.count) continue;
    if (x.rest) x.rest = binary(node.op, x.rest, b.use(&factor));
    if (is_gate) x.count = x.count.value().scalar() == 1 ? b.use(&factor) : x.count * b.use(&factor);
    return x;
  }
  return std::nullopt;
}

std::optional<Masked> split_sum_or_choice(Builder& b, const Node& node, int steps) {
  const size_t first = node.op == "Where" ? 1 : 0;
  const Masked p = split_masks(b, *node.input(first), steps);
  const Masked q = split_masks(b, *node.input(first + 1), steps);
  if (!p.count && !q.count) return std::nullopt;
  const double mask = std::min(p.mask, q.mask);
  if (node.op == "Add") return Masked{sum(p.rest, q.rest), sum(p.count, q.count), p.most_masks + q.most_masks, mask};
  const auto choose = [&](Expr x, Expr y) {
    const Expr zero = b.scalar(DType::float32, 0);
    return x || y ? where(b.use(node.input(0)), x ? x : zero, y ? y : zero) : Expr();
  };
  return Masked{choose(p.rest, q.rest), choose(p.count, q.count), std::max(p.most_masks, q.most_masks), mask};
}

std::optional<Masked> split_moved(Builder& b, const Node& node, int steps) {
  Masked x = split_masks(b, *node.input(0), steps);
  if (!x.count) return std::nullopt;
  for (Expr* part : {&x.rest, &x.count}) {
    if (!*part) continue;
    Exprs operands = {expand(*part, b.use(node.input(0)).shape())};
    for (size_t slot = 1; slot < node.inputs().size(); ++slot) operands.push_back(b.use(node.input(slot)));
    *part = b.like(node, operands);
  }
  return x;
}

Masked split_masks(Builder& b, Value& value, int steps) {
  if (value.dtype() != DType::float32) return {b.use(&value)};
  if (value.known) return split_constant(b, value);
  const Node* node = steps > 0 ? value.producer() : nullptr;
  if (!node) return {b.use(&value)};
  std::optional<Masked> parts;
  if (node->is_any("Mul Div")) parts = split_product(b, *node, steps - 1);
  if (node->is_any("Add Where")) parts = split_sum_or_choice(b, *node, steps - 1);
  if (is_view(*node) || node->is_any("Cast Expand Gather Slice Tile Transpose"))
    parts = split_moved(b, *node, steps - 1);
  return parts.value_or(Masked{b.use(&value)});
}

Outcome with_finite_mask(const Node& softmax, Builder& b) {
  const Masked scores = split_masks(b, *softmax.input(0), most_steps);
  if (!scores.count) return decline("its scores have no mask beyond float16");
  Expr rest = scores.rest;
  if (rest && scores.mask <= absorbing_mask) {
    const Range count = range_of(scores.count.value());
    const Expr size = count.low >= 0 ? scores.count : scores.count * scores.count;
    rest = rest * (count.within(0, 1) ? 1 - size : clip(1 - size, 0, 1));
  }
  const Expr masked = sum(rest, scores.count * (lowest_score / scores.most_masks));
  return b.like(softmax, {expand(masked, b.input(0).shape())});
}

}  // namespace

const Rule& finite_mask_rule() {
  static const Rule rule{.name = "float16-mask", .roots = "Softmax", .build = with_finite_mask};
  return rule;
}

}  // namespace onnxfit::float16
