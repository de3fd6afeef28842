#include "quant/group.hpp"

#include <algorithm>

#include "quant/operators.hpp"

namespace onnxfit {

Node* producing_dequantize(const Value* value) {
  return value && value->producer() && is_dequantize(*value->producer()) ? value->producer() : nullptr;
}

bool is_only_quantized(const Value& value) {
  const auto quantizes = [](const Use& use) { return use.slot == 0 && is_quantize(*use.node); };
  return !value.uses().empty() && std::ranges::all_of(value.uses(), quantizes);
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
    if (!output || !is_float(output->dtype())) continue;
    if (!is_only_quantized(*output)) return std::nullopt;
    for (const Use& use : output->uses()) group.quantizers.push_back(use.node);
  }
  for (const Value* input : node.inputs()) group.dequantizers.push_back(producing_dequantize(input));
  return group;
}

}  // namespace onnxfit
