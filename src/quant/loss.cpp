#include "quant/loss.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_set>

#include "io/model_encoder.hpp"
#include "ops/opsets/export.hpp"
#include "ops/quantized.hpp"

namespace onnxfit {
namespace {

constexpr auto dissolving_rules = std::to_array<std::string_view>({
    "cast-of-integer-product",
    "conv-integer-as-float",
    "dequantize-via-arithmetic",
    "matmul-integer-as-float",
    "matmul-nbits-as-matmul",
    "quantize-via-arithmetic",
    "scaled-product-in-floats",
});

bool is_narrow(DType type) { return type != DType::boolean && !is_float(type) && bit_width(type) <= 16; }

/// The user's nodes of which `node` is made.
void add_origins(std::set<uint32_t>& origins, const Node& node) {
  origins.insert(node.origin.nodes.begin(), node.origin.nodes.end());
}

struct WeightSizes {
  /// Without zero points, which come and go with the form.
  size_t codes = 0;
  size_t floats = 0;
};

WeightSizes weight_sizes(const CanonicalModel& model) {
  WeightSizes sizes;
  std::unordered_set<const Value*> seen;
  for (Node* node : model.graph->all_nodes()) {
    const std::vector<QuantizedTensor> tensors = quantized_tensors(*node);
    for (size_t slot = 0; slot < node->inputs().size(); ++slot) {
      const Tensor* constant = node->constant_input(slot);
      const auto is_parameter = [&](const QuantizedTensor& tensor) {
        return slot == tensor.zero_point_slot || slot == tensor.scale_slot;
      };
      if (!constant || constant->size() <= 1 || std::ranges::any_of(tensors, is_parameter)) continue;
      if (!seen.insert(node->input(slot)).second) continue;
      if (is_float(constant->dtype())) sizes.floats += constant->size();
      if (is_narrow(constant->dtype())) sizes.codes += constant->size();
    }
  }
  return sizes;
}

uint64_t file_size(const CanonicalModel& model) { return encode_model(export_model(model)).size(); }

}  // namespace

std::optional<QuantizationLoss> quantization_loss(const CanonicalModel& original, const CanonicalModel& fitted) {
  std::set<uint32_t> quantized;
  for (Node* node : original.graph->all_nodes()) {
    if (is_quantizer(*node) || has(*node, Trait::quantized | Trait::dynamic_quantize)) add_origins(quantized, *node);
  }
  if (quantized.empty()) return std::nullopt;

  std::set<uint32_t> dissolved;
  for (const Node* node : fitted.graph->all_nodes()) {
    if (std::ranges::find_first_of(node->origin.rules, dissolving_rules) != node->origin.rules.end())
      add_origins(dissolved, *node);
  }
  QuantizationLoss loss;
  for (const uint32_t origin : dissolved) {
    if (quantized.contains(origin)) loss.nodes.push_back(original.source_nodes->at(origin).display_name());
  }
  const WeightSizes before = weight_sizes(original);
  const WeightSizes after = weight_sizes(fitted);
  loss.float_weights = after.codes < before.codes && after.floats > before.floats;
  if (loss.nodes.empty() && !loss.float_weights) return std::nullopt;
  loss.bytes_before = file_size(original);
  loss.bytes_after = file_size(fitted);
  return loss;
}

}  // namespace onnxfit
