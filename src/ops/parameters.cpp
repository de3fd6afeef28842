#include "ops/operands.hpp"

#include "ir/schema.hpp"
#include "ops/traits.hpp"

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

bool is_float_data(const Node& node, size_t slot) {
  const Value* input = node.input(slot);
  return input && is_float(input->dtype()) && role_of(node, slot) != Role::bound && !is_parameter(node, slot);
}

}  // namespace onnxfit
