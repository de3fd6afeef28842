#include "target/operands.hpp"

#include <algorithm>

#include "ir/schema.hpp"
#include "quant/group.hpp"

namespace onnxfit {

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

const Node* quantizer_of(const Value& value) {
  if (const Node* producer = producing_dequantize(&value)) return producer;
  return is_only_quantized(value) ? value.uses().front().node : nullptr;
}

bool is_in_qdq_group(const Node& node) {
  if (!qdq_group(node)) return false;
  // The other operands of these are single numbers, which quantizers leave as floats.
  const size_t data_inputs = node.is_any("Clip Pad") ? 1 : node.inputs().size();
  for (size_t slot = 1; slot < data_inputs; ++slot) {
    const Value* input = node.input(slot);
    if (input && is_float(input->dtype()) && !producing_dequantize(input) && !is_parameter(node, slot)) {
      return false;
    }
  }
  return true;
}

}  // namespace onnxfit
