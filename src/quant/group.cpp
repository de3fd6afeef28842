#include "quant/group.hpp"

#include <algorithm>

#include "ops/operands.hpp"
#include "ops/quantized.hpp"

namespace onnxfit {

Node* producing_dequantize(const Value* value) {
  return value && value->producer() && is_dequantize(*value->producer()) ? value->producer() : nullptr;
}

bool is_only_quantized(const Value& value) {
  const auto quantizes = [](const Use& use) { return use.slot == 0 && is_quantize(*use.node); };
  return !value.uses().empty() && std::ranges::all_of(value.uses(), quantizes);
}

const Node* quantizer_of(const Value& value) {
  if (const Node* producer = producing_dequantize(&value)) return producer;
  return is_only_quantized(value) ? value.uses().front().node : nullptr;
}

std::vector<Node*> QdqGroup::members() const {
  std::vector<Node*> all = dequantizers;
  std::erase(all, nullptr);
  all.insert(all.end(), quantizers.begin(), quantizers.end());
  return all;
}

std::optional<QdqGroup> qdq_group(const Node& node) {
  if (!producing_dequantize(node.input(0)) || !node.output() || is_quantizer(node)) return std::nullopt;
  QdqGroup group;
  for (const Value* output : node.outputs()) {
    if (!output || !is_float(output->dtype()) || (output->uses().empty() && node.outputs().size() > 1)) continue;
    if (!is_only_quantized(*output)) return std::nullopt;
    for (const Use& use : output->uses()) group.quantizers.push_back(use.node);
  }
  for (const Value* input : node.inputs()) group.dequantizers.push_back(producing_dequantize(input));
  return group;
}

bool is_quantized(const Node& node) { return !qdq_group(node).value_or(QdqGroup()).quantizers.empty(); }

bool is_in_qdq_group(const Node& node) {
  for (size_t slot = 1; slot < node.inputs().size(); ++slot) {
    if (is_float_data(node, slot) && !producing_dequantize(node.input(slot))) return false;
  }
  return qdq_group(node).has_value();
}

}  // namespace onnxfit
