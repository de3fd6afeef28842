#include "target/operands.hpp"

#include <algorithm>

#include "graph/schema.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view quantize_ops = "QuantizeLinear com.microsoft:QuantizeLinear";
constexpr std::string_view dequantize_ops = "DequantizeLinear com.microsoft:DequantizeLinear";

bool is_only_quantized(const Value& value) {
  const auto quantizes = [](const Use& use) { return use.slot == 0 && use.node->is_any(quantize_ops); };
  return !value.uses().empty() && std::ranges::all_of(value.uses(), quantizes);
}

}  // namespace

bool is_parameter(const Node& node, size_t slot) {
  if (!node.constant_input(slot)) return false;
  if (slot == 0) return node.op == "ConstantOfShape";
  const Schema* schema = newest_schema(node.op);
  if (!schema) return true;
  const Schema::Parameter* formal = schema->input(slot);
  if (!formal || formal->type_variable.empty()) return true;
  return formal->type_variable != schema->inputs.front().type_variable &&
         formal->type_variable != schema->outputs.front().type_variable;
}

const Node* dequantizer_of(const Value& value) {
  return value.producer() && value.producer()->is_any(dequantize_ops) ? value.producer() : nullptr;
}

const Node* quantizer_of(const Value& value) {
  if (const Node* producer = dequantizer_of(value)) return producer;
  return is_only_quantized(value) ? value.uses().front().node : nullptr;
}

bool is_in_qdq_group(const Node& node) {
  if (!node.input(0) || !dequantizer_of(*node.input(0))) return false;
  if (node.is_return() || node.is_any(quantize_ops) || node.is_any(dequantize_ops)) return false;
  // The other operands of these are single numbers, which quantizers leave as floats.
  const size_t data_inputs = node.is_any("Clip Pad") ? 1 : node.inputs().size();
  for (size_t slot = 1; slot < data_inputs; ++slot) {
    const Value* input = node.input(slot);
    if (input && is_float(input->dtype()) && !dequantizer_of(*input) && !is_parameter(node, slot)) {
      return false;
    }
  }
  return node.output() && std::ranges::all_of(node.outputs(), [](const Value* output) {
           return !output || !is_float(output->dtype()) || is_only_quantized(*output);
         });
}

}  // namespace onnxfit
