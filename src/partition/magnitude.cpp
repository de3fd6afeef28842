#include "partition/magnitude.hpp"

#include <algorithm>
#include <cmath>

#include "ir/range.hpp"
#include "ops/op_info.hpp"

namespace onnxfit {
namespace {

/// Anchor grids are far smaller than this.
constexpr int64_t largest_constant_read = 1 << 22;
constexpr double largest_magnitude = 1e30;

bool gives_map(const Node& node) {
  if (!has_all(node, Trait::convolution | Trait::bilinear) || !node.output()) return false;
  const auto& shape = node.output()->type.shape;
  return !shape || product(*shape, 2, std::ssize(*shape)) != Dim(1);
}

}  // namespace

std::pair<double, double> extreme_sizes(const Tensor& tensor) {
  if (!is_arithmetic(tensor.dtype()) || tensor.size() > largest_constant_read)
    return {Magnitude::typical, Magnitude::typical};
  double least = HUGE_VAL;
  double most = 0;
  for (const double element : tensor.doubles()) {
    if (!std::isfinite(element) || element == 0) continue;
    least = std::min(least, std::abs(element));
    most = std::max(most, std::abs(element));
  }
  return {std::min(least, most), most};
}

Magnitudes::Magnitudes(const NodeTable& table, const std::vector<bool>& followed) {
  for (int i = 0; i < table.size(); ++i) {
    const Node& node = table.node(i);
    if (gives_map(node)) {
      results_[&node] = {.raw_map_of = &node};
    } else if (followed[i] && node.input(0)) {
      results_.emplace(&node, derive(node));
    }
  }
}

Magnitude Magnitudes::of(const Value& value) const {
  if (value.known) return {extreme_sizes(*value.known).second};
  const auto found = results_.find(value.producer());
  Magnitude magnitude = found == results_.end() ? Magnitude{} : found->second;
  magnitude.size = std::min({magnitude.size, onnxfit::magnitude(value.range), largest_magnitude});
  return magnitude;
}

Magnitude Magnitudes::derive(const Node& node) const {
  if (has(node, Trait::join)) {
    Magnitude widest{.size = 0};
    for (const Value* part : node.inputs()) {
      if (part && is_float(part->dtype())) widest.size = std::max(widest.size, of(*part).size);
    }
    return widest;
  }
  const Magnitude first = of(*node.input(0));
  if (has(node, Trait::movement | Trait::cast | Trait::quantize | Trait::dequantize | Trait::affine)) return first;
  if (is_broadcasting(node)) return {node.input(1) ? derive_binary(node) : Magnitude::typical};
  if (has(node, Trait::homogeneous | Trait::selection) && !has_all(node, Trait::additive | Trait::reduction)) {
    return {first.size};
  }
  // `of` caps the others by their ranges.
  const auto function = has(node, Trait::exponential) ? info_of(node).kernels.real : nullptr;
  const bool grows = function && !has(node, Trait::saturates_above);
  return {grows ? function(std::min(first.size, 4.0), 0) : Magnitude::typical};
}

double Magnitudes::derive_binary(const Node& node) const {
  const double a = of(*node.input(0)).size;
  const double b = of(*node.input(1)).size;
  if (has(node, Trait::additive | Trait::extremum)) return std::max(a, b);
  if (has(node, Trait::bilinear)) return a * b;
  if (has(node, Trait::multiplicative)) return node.input(1)->known && b > 0 ? a / b : a;
  if (role_of(node, 1) == Role::exponent) return node.input(1)->known ? std::pow(a, b) : a;
  return Magnitude::typical;
}

}  // namespace onnxfit
