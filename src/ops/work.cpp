#include "ops/work.hpp"

#include <algorithm>
#include <cmath>

#include "ops/op_info.hpp"

namespace onnxfit {
namespace {

/// Large enough for a feature map of unknown size to outweigh a pooled one.
constexpr double typical_dynamic_size = 16;
constexpr double most_typical_elements = 0x1p34;

}  // namespace

double element_estimate(const Value& value) {
  double count = 1;
  if (value.type.shape) {
    for (const Dim& size : *value.type.shape) count *= size.is_static() ? static_cast<double>(size.value()) : 1;
  }
  return count;
}

double byte_estimate(const Value& value) {
  const int bits = bit_width(value.dtype());
  return element_estimate(value) * (bits > 0 ? bits : 32) / 8;
}

double multiply_adds(const Node& node) {
  double total = 0;
  for (const Body& body : node.bodies()) total += multiply_adds(*body.graph);
  const auto own = info_of(node).multiply_adds;
  return own && node.bodies().empty() ? own(node) : total;
}

double multiply_adds(const Graph& graph) {
  double total = 0;
  for (const Node* node : graph.nodes()) total += multiply_adds(*node);
  return total;
}

double typical_elements(const Value& value) {
  if (!value.type.shape) return 1;
  double elements = 1;
  for (const Dim& dim : *value.type.shape) {
    double size = dim.is_static() ? static_cast<double>(dim.value()) : 0;
    for (const Dim::Term& term : dim.is_static() ? std::vector<Dim::Term>() : dim.terms()) {
      size += static_cast<double>(term.coefficient) * std::pow(typical_dynamic_size, term.symbols.size());
    }
    elements = std::min(elements * std::max(size, 1.0), most_typical_elements);
  }
  return elements;
}

double typical_multiply_adds(const Node& node) {
  const Value* result = node.output() ? node.output() : node.output(1);
  const double work = multiply_adds(node);
  return work > 0 && result ? work * typical_elements(*result) / std::max(element_estimate(*result), 1.0) : work;
}

double effort_of(const Node& node) { return info_of(node).effort; }

}  // namespace onnxfit
