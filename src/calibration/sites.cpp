#include "calibration/sites.hpp"

#include <algorithm>

#include "ops/linear_layer.hpp"
#include "ops/operands.hpp"
#include "ops/quantized.hpp"

namespace onnxfit::calibration {
namespace {

bool is_real(const Value* value) { return value && value->dtype() == DType::float32 && value->type.opaque.empty(); }

bool can_quantize(const Node& node, const QuantizationScheme& scheme) {
  if (!scheme.operators.empty() && !scheme.operators.contains(node.op)) return false;
  if (!node.bodies().empty() || has(node, Trait::shape_only | Trait::cast | Trait::recurrent) || is_random(node))
    return false;
  bool has_data = false;
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    if (!is_float_data(node, slot)) continue;
    if (!is_real(node.input(slot))) return false;
    has_data = true;
  }
  return has_data;
}

/// Merges the tensors of one activation into an earlier one.
void merge(Sites& sites, size_t into, size_t from) {
  if (into == from) return;
  Activation& all = sites.activations[into];
  const Activation part = std::exchange(sites.activations[from], {});
  for (const Value* value : part.values) sites.activation_of[value] = into;
  all.values.insert(all.values.end(), part.values.begin(), part.values.end());
  all.rounded.insert(all.rounded.end(), part.rounded.begin(), part.rounded.end());
  all.tables.insert(all.tables.end(), part.tables.begin(), part.tables.end());
}

void add_activation(Sites& sites, Value& value, bool is_rounded) {
  if (!sites.activation_of.emplace(&value, sites.activations.size()).second) return;
  sites.activations.push_back({.values = {&value}});
  if (is_rounded) sites.activations.back().rounded = {&value};
}

void add_result(Sites& sites, const Node& node, Value* result) {
  const std::vector<size_t> shared = sites.shared_inputs(node);
  Node* reader = result->sole_consumer();
  if (shared.empty() && !sites.scheme->symmetric && !sites.scheme->fixed_ranges.contains(node.op) &&
      sites.quantized.contains(reader) && clipping_bounds(*reader).value_or(Range()).low == 0) {
    sites.quantized.erase(reader);
    sites.absorbed.insert(reader);
    result = reader->output();
  }
  const bool from_table = std::ranges::any_of(shared, [&](size_t slot) { return node.constant_input(slot); });
  add_activation(sites, *result, shared.empty() || from_table || selected_inputs(node).empty());
  for (const size_t slot : shared) {
    const Value* input = node.input(slot);
    const size_t own = sites.activation_of.at(result);
    if (input->constant()) {
      sites.activations[own].tables.push_back(input);
    } else {
      merge(sites, sites.activation_of.at(input), own);
    }
  }
}

}  // namespace

Sites::Sites(const Graph& graph, const NodeSet& device_nodes, const QuantizationScheme& form) : scheme(&form) {
  for (const Node* node : device_nodes) {
    if (can_quantize(*node, form)) quantized.insert(node);
  }
  for (Node* node : graph.nodes()) {
    if (!quantized.contains(node)) continue;
    operators.push_back(node);
    for (size_t slot = 0; slot < node->inputs().size(); ++slot) {
      if (is_quantized_operand({node, slot}) && !node->constant_input(slot))
        add_activation(*this, *node->input(slot), true);
    }
    for (Value* result : node->outputs()) {
      if (!form.inputs_only && is_real(result) && !result->uses().empty()) add_result(*this, *node, result);
    }
  }
  std::erase_if(activations, [](const Activation& activation) { return activation.values.empty(); });
  for (size_t i = 0; i < activations.size(); ++i) {
    for (const Value* value : activations[i].values) activation_of[value] = i;
  }
}

Node* Sites::group_giving(const Value& value) const {
  Node* node = absorbed.contains(value.producer()) ? value.producer()->input(0)->producer() : value.producer();
  return !scheme->inputs_only && quantized.contains(node) ? node : nullptr;
}

bool Sites::is_quantized_operand(const Use& use) const {
  if (!quantized.contains(use.node) || !is_float_data(*use.node, use.slot)) return false;
  return !(scheme->float_bias && use.slot == 2 && has_bias_slot(*use.node));
}

std::vector<size_t> Sites::shared_inputs(const Node& node) const {
  const bool listed = scheme->shared_scales.contains(node.op);
  if (scheme->inputs_only || (!listed && (has(node, Trait::join) || clipping_bounds(node)))) return {};
  std::vector<size_t> slots = selected_inputs(node);
  if (slots.empty() && listed) slots = {0};
  std::erase_if(slots, [&](size_t slot) { return !is_float_data(node, slot); });
  return slots;
}

}  // namespace onnxfit::calibration
