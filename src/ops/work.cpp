#include "ops/work.hpp"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/text.hpp"
#include "ir/op_traits.hpp"
#include "ops/operands.hpp"

namespace onnxfit {
namespace {

double estimate(const Dim& size) { return size.is_static() ? static_cast<double>(size.value()) : 1; }

double elements(const Value* value) { return value ? element_estimate(*value) : 0; }

double size_at(const Value* value, int64_t axis) {
  const Shape* shape = shape_of(value);
  if (!shape || axis < -std::ssize(*shape) || axis >= std::ssize(*shape)) return 1;
  return std::max(1.0, estimate((*shape)[normal_axis(axis, std::ssize(*shape))]));
}

/// One multiply-add per combination of all letters.
double einsum_work(const Node& node) {
  const std::string equation = node.string_attr("equation");
  const Strings terms = split_text(equation.substr(0, equation.find("->")), ",");
  std::map<char, double> sizes;
  double batch = 1;
  for (size_t slot = 0; slot < terms.size() && node.input(slot); ++slot) {
    std::string term = terms[slot];
    std::erase(term, ' ');
    const size_t ellipsis = term.find('.');
    double lettered = 1;
    for (size_t i = 0; i < term.size(); ++i) {
      if (term[i] == '.') continue;
      const auto axis = static_cast<int64_t>(i) - (i > ellipsis ? std::ssize(term) : 0);
      lettered *= size_at(node.input(slot), axis);
      sizes[term[i]] = std::max(sizes[term[i]], size_at(node.input(slot), axis));
    }
    batch = std::max(batch, elements(node.input(slot)) / lettered);
  }
  for (const auto& [letter, size] : sizes) batch *= size;
  return terms.size() > 1 ? batch : 0;
}

}  // namespace

double element_estimate(const Value& value) {
  double count = 1;
  if (value.type.shape) {
    for (const Dim& size : *value.type.shape) count *= estimate(size);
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
  if (!node.bodies().empty() || !is_heavy(node)) return total;

  const std::string_view op = node.op.type();
  const Value* x = node.input(0);
  const Value* weights = node.input(op == "QLinearConv" ? 3 : 1);
  const double outputs = elements(node.output());
  if (op == "ConvTranspose") return elements(x) * elements(weights) / size_at(weights, 0);
  if (op.find("Conv") != std::string_view::npos) return outputs * elements(weights) / size_at(weights, 0);
  if (op == "Einsum") return einsum_work(node);
  if (op == "LSTM" || op == "GRU" || op == "RNN") {
    return elements(x) / size_at(x, -1) * (elements(weights) + elements(node.input(2)));
  }
  if (node.op.domain() == "ai.onnx.ml") {
    // For each sample, one for each coefficient, element of a support vector and node of a tree.
    const size_t count = node.floats_attr("coefficients").size() + node.floats_attr("support_vectors").size() +
                         node.ints_attr("nodes_featureids").size();
    return elements(x) / size_at(x, -1) * static_cast<double>(count);
  }
  if (op.ends_with("Attention")) return (elements(x) + outputs) * size_at(weights, -2);
  return outputs * size_at(x, node.int_attr("transA", 0) != 0 ? -2 : -1);
}

double multiply_adds(const Graph& graph) {
  double total = 0;
  for (const Node* node : graph.nodes()) total += multiply_adds(*node);
  return total;
}

}  // namespace onnxfit
