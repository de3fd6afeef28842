#include "partition/magnitude.hpp"

#include <algorithm>
#include <cmath>

#include "ir/op_traits.hpp"

namespace onnxfit {
namespace {

/// Anchor grids are far smaller than this.
constexpr int64_t largest_constant_read = 1 << 22;
constexpr double largest_size = 1e30;

bool is_unit_bounded(const Node& node) { return node.is_any("Sigmoid HardSigmoid Softmax Tanh Softsign Sin Cos"); }

bool gives_map(const Node& node) {
  if (!node.is_any("Conv ConvTranspose") || !node.output()) return false;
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
    } else if (is_unit_bounded(node)) {
      results_[&node] = {.size = 1};
    } else if (followed[i] && node.input(0)) {
      results_.emplace(&node, derive(node));
    }
  }
}

Magnitude Magnitudes::of(const Value& value) const {
  if (value.known) return {extreme_sizes(*value.known).second};
  const auto found = results_.find(value.producer());
  Magnitude magnitude = found == results_.end() ? Magnitude{} : found->second;
  magnitude.size = std::min({magnitude.size, std::max(-value.range.low, value.range.high), largest_size});
  return magnitude;
}

Magnitude Magnitudes::derive(const Node& node) const {
  if (node.is_any("Concat ScatterND ScatterElements")) {
    Magnitude widest{.size = 0};
    for (const Value* part : node.inputs()) {
      if (part && is_float(part->dtype())) widest.size = std::max(widest.size, of(*part).size);
    }
    return widest;
  }
  const Magnitude first = of(*node.input(0));
  if (is_data_movement(node) || node.is_any("Cast QuantizeLinear DequantizeLinear BatchNormalization")) return first;
  if (node.is_any("Relu LeakyRelu Clip Abs Neg MaxPool AveragePool GlobalMaxPool GlobalAveragePool Resize ReduceMax "
                  "ReduceMin ReduceMean TopK")) {
    return {first.size};
  }
  if (node.op == "Exp") return {std::exp(std::min(first.size, 4.0))};
  return {node.input(1) ? derive_arithmetic(node) : Magnitude::typical};
}

double Magnitudes::derive_arithmetic(const Node& node) const {
  if (!node.is_any("Add Sub Max Min Mul Div Pow")) return Magnitude::typical;
  const double a = of(*node.input(0)).size;
  const double b = of(*node.input(1)).size;
  if (node.op == "Mul") return a * b;
  if (node.op == "Div") return node.input(1)->known && b > 0 ? a / b : a;
  if (node.op == "Pow") return node.input(1)->known ? std::pow(a, b) : a;
  return std::max(a, b);
}

}  // namespace onnxfit
