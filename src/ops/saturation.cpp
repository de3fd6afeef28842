#include "ops/saturation.hpp"

#include <algorithm>

#include "ops/quantized.hpp"

namespace onnxfit {
namespace {

DType code_type(const QuantizedTensor& tensor) {
  if (tensor.codes()->dtype() != DType::undefined) return tensor.codes()->dtype();
  if (!tensor.zero_point()) return DType::undefined;
  return tensor.zero_point()->produced_by("DynamicQuantizeLinear") ? DType::uint8 : tensor.zero_point()->dtype();
}

/// With nodes, since the weights may be fed as inputs.
void make_weights_unsigned(Node& product) {
  Graph& graph = product.graph();
  const auto constant = [&](DType type, double value) {
    return &graph.add_constant(graph.unique_name("unsigned_constant"), Tensor::scalar(type, value));
  };
  const auto add = [&](OpId op, std::vector<Value*> inputs) {
    return &graph.add_node(op, std::move(inputs), &product).add_output(graph.unique_name("unsigned_codes"));
  };
  Value* one = constant(DType::float32, 1);
  Value* middle = constant(DType::uint8, 128);
  std::vector<Value*> inputs = product.inputs();
  const QuantizedTensor weights = quantized_tensors(product)[1];
  inputs.resize(std::max(inputs.size(), weights.zero_point_slot + 1));
  for (const size_t slot : {weights.slot.value_or(0), weights.zero_point_slot}) {
    inputs[slot] =
        inputs[slot] ? add("QuantizeLinear", {add("DequantizeLinear", {inputs[slot], one}), one, middle}) : middle;
  }
  product.set_inputs(std::move(inputs));
}

}  // namespace

bool may_saturate(Node& node) {
  if (!is_integer_product(node)) return false;
  const std::vector<QuantizedTensor> tensors = quantized_tensors(node);
  return !tensors.empty() && code_type(tensors[0]) == DType::uint8 && code_type(tensors[1]) == DType::int8;
}

std::optional<FileModel> without_saturation(const FileModel& written) {
  if (std::ranges::none_of(written.graph->all_nodes(), [](Node* node) { return may_saturate(*node); }))
    return std::nullopt;
  FileModel model = written.clone();
  for (Node* node : model.graph->all_nodes()) {
    if (may_saturate(*node)) make_weights_unsigned(*node);
  }
  return model;
}

}  // namespace onnxfit
