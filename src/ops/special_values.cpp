#include "ops/ranges.hpp"

#include "ir/graph.hpp"
#include "ops/families/family.hpp"

namespace onnxfit {
namespace {

using families::operator|;  // NOLINT(misc-unused-using-decls): the check does not see operators in use.
using enum Presence;

constexpr SpecialValues none{never, never};
/// What is assumed of weights, and of what a layer makes of model inputs.
constexpr SpecialValues ordinary{assumed_absent, assumed_absent};
/// Larger constants are weights, which stay on disk.
constexpr int64_t most_elements_searched = 1 << 14;

bool is_discrete(const Value& value) { return is_integer(value.dtype()) || value.dtype() == DType::boolean; }

bool is_readable(const Value& value) {
  return value.known && is_float(value.dtype()) && value.known->size() <= most_elements_searched;
}

/// Any infinity may meet 0 or its opposite on the way, and a sum may overflow.
SpecialValues of_arithmetic(SpecialValues x) {
  return {std::max(x.nan, x.infinity), std::max(x.infinity, assumed_absent)};
}

SpecialValues of_branches(const Node& node, size_t slot) {
  SpecialValues all = none;
  for (const Body& body : node.bodies()) {
    all =
        all | (slot < body.graph->outputs().size() ? special_values_of(*body.graph->outputs()[slot]) : SpecialValues{});
  }
  return all;
}

/// Of an operator that is not known, anything is possible.
SpecialValues special_values_of_output(const Node& node, size_t slot) {
  if (!node.bodies().empty()) return has(node, Trait::branch) ? of_branches(node, slot) : SpecialValues{};
  if (is_random(node)) return ordinary;
  const auto rule = info_of(node).special_values;
  return rule && node.input(0) ? rule(node) : SpecialValues{};
}

/// The inputs of a body belong to its node, and those of a patch have no names.
bool is_model_input(const Value& value) { return value.is_input() && !value.graph().owner() && !value.name.empty(); }

}  // namespace

namespace families {

SpecialValues operator|(SpecialValues a, SpecialValues b) {
  return {std::max(a.nan, b.nan), std::max(a.infinity, b.infinity)};
}

SpecialValues special_values_in(const Tensor& tensor) {
  SpecialValues found = none;
  if (!is_float(tensor.dtype())) return found;
  for (const double element : tensor.doubles()) {
    found = found | SpecialValues{possible_if(std::isnan(element)), possible_if(std::isinf(element))};
  }
  return found;
}

SpecialValues preserved(const Node& node) {
  SpecialValues all = none;
  for (const Value* input : node.inputs()) all = input ? all | special_values_of(*input) : all;
  return all;
}

SpecialValues defined_everywhere(const Node& node) { return of_arithmetic(preserved(node)); }

SpecialValues of_layer(const Node& node) {
  const auto is_special = [](const Value* input) {
    if (!input || (input->known && !input->known->is_small())) return false;
    return of_arithmetic(special_values_of(*input)).nan == possible;
  };
  return std::ranges::any_of(node.inputs(), is_special) ? SpecialValues{} : ordinary;
}

Range exact_range_of(const Value& value) {
  return is_readable(value) ? range_of_elements(*value.known) : range_of(value);
}

}  // namespace families

SpecialValues special_values_of(const Value& value) {
  if (is_discrete(value)) return none;
  if (value.known) return is_readable(value) ? families::special_values_in(*value.known) : ordinary;
  return {value.special_values.nan, is_bounded(value.range) ? never : value.special_values.infinity};
}

void infer_special_values(Node& node) {
  for (Value* input : node.inputs()) {
    if (input && is_model_input(*input)) input->special_values = {from_input, from_input};
  }
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    Value* output = node.output(slot);
    if (output && is_float(output->dtype()) && !output->known)
      output->set_special_values(special_values_of_output(node, slot));
  }
}

}  // namespace onnxfit
