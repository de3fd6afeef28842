#include "quant/encoding.hpp"

#include <algorithm>

#include "ops/infer.hpp"

namespace onnxfit {
namespace {

/// Within these, no product of a scale and a 16-bit code overflows or is subnormal.
constexpr double least_scale = 1e-30;
constexpr double most_scale = 1e30;
/// Bounds the search through a model whose integers are not codes at all.
constexpr size_t most_values_searched = 64;

Value& add_quantizer(OpId op, Value& x, const Encoding& encoding, const Origin& origin, Node* position) {
  Graph& graph = position ? position->graph() : x.graph();
  const std::string name = graph.unique_name(x.name + "_" + op.name());
  Value& scale = graph.add_constant(graph.unique_name(name + "_scale"), Tensor::scalar(DType::float32, encoding.scale));
  Value& zero_point =
      graph.add_constant(graph.unique_name(name + "_zero_point"), Tensor::scalar(encoding.type, encoding.zero_point));
  Node& node = graph.add_node(op, {&x, &scale, &zero_point}, position);
  node.name = name;
  node.origin = origin;
  Value& result = node.add_output(graph.unique_name(name + "_out"));
  infer(node);
  return result;
}

}  // namespace

std::optional<Encoding> encoding_of(const QuantizedTensor& tensor) {
  const DType type = tensor.codes()->dtype();
  if (!is_integer(type) || bit_width(type) > 16) return std::nullopt;
  if (!tensor.scale() || tensor.scale()->dtype() != DType::float32) return std::nullopt;
  const std::optional<double> scale = tensor.scale()->scalar();
  const std::optional<double> zero_point = tensor.zero_point() ? tensor.zero_point()->scalar() : 0.0;
  if (!scale || !zero_point || !(*scale >= least_scale && *scale <= most_scale)) return std::nullopt;
  return Encoding{*scale, *zero_point, type};
}

std::optional<Encoding> encoding_of(const Node* quantizer) {
  if (!quantizer) return std::nullopt;
  const std::vector<QuantizedTensor> tensors = quantized_tensors(const_cast<Node&>(*quantizer));
  return tensors.empty() ? std::nullopt : encoding_of(tensors.front());
}

std::optional<Encoding> find_encoding(const Value& codes, Origin& origin) {
  std::vector<const Value*> values = {&codes};
  const auto visit = [&](const Value* value) {
    if (value && value->dtype() == codes.dtype() && std::ranges::count(values, value) == 0) values.push_back(value);
  };
  for (size_t i = 0; i < values.size() && i < most_values_searched; ++i) {
    std::vector<Node*> neighbours;
    if (values[i]->producer()) neighbours.push_back(values[i]->producer());
    for (const Use& use : values[i]->uses()) neighbours.push_back(use.node);
    for (Node* node : neighbours) {
      for (const QuantizedTensor& tensor : quantized_tensors(*node)) {
        if (tensor.codes() != values[i] || !encoding_of(tensor)) continue;
        origin.nodes = node->origin.nodes;
        return encoding_of(tensor);
      }
      if (selected_inputs(*node).empty()) continue;
      visit(node->input(0));
      visit(node->output());
    }
  }
  return std::nullopt;
}

Value& add_dequantize(Value& codes, const Encoding& encoding, const Origin& origin, Node* position) {
  return add_quantizer("DequantizeLinear", codes, encoding, origin, position);
}

Value& add_quantize(Value& reals, const Encoding& encoding, const Origin& origin, Node* position) {
  return add_quantizer("QuantizeLinear", reals, encoding, origin, position);
}

}  // namespace onnxfit
