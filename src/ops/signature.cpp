#include "ops/infer.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace onnxfit {
namespace {

using Arity = Schema::Parameter::Arity;

void check_presence(const std::vector<Value*>& values, std::span<const Schema::Parameter> parameters,
                    std::string_view kind) {
  const bool open_ended = !parameters.empty() && parameters.back().arity == Arity::variadic;
  for (size_t slot = 0; slot < std::max(values.size(), parameters.size()); ++slot) {
    const bool present = slot < values.size() && values[slot];
    if (slot >= parameters.size() && !open_ended) {
      if (present) fail("it has {} {}s, but at most {} are allowed", values.size(), kind, parameters.size());
      continue;
    }
    const Schema::Parameter& parameter = parameters[std::min(slot, parameters.size() - 1)];
    // Loop's carried values and SequenceMap's further inputs may be empty lists, and any one result in a list may be
    // dropped.
    const bool in_list = parameter.arity == Arity::variadic;
    const bool may_lack =
        parameter.arity == Arity::optional ||
        (in_list && (slot < values.size() ? kind == "output"
                                          : parameter.name == "v_initial" || parameter.name == "additional_inputs"));
    if (!present && !may_lack) fail("its {} {} is missing", kind, parameter.name);
  }
}

void check_type_variables(const Node& node, const Schema& schema) {
  for (size_t slot = 1; slot < node.inputs().size(); ++slot) {
    const Value* value = node.input(slot);
    if (!value || value->dtype() == DType::undefined || schema.input(slot)->type_variable.empty()) continue;
    for (size_t earlier = 0; earlier < std::min(slot, schema.inputs.size()); ++earlier) {
      const Value* other = node.input(earlier);
      if (!other || schema.input(earlier)->type_variable != schema.input(slot)->type_variable) continue;
      if (other->dtype() != DType::undefined && other->dtype() != value->dtype()) {
        fail("it mixes {} with {}", dtype_name(other->dtype()), dtype_name(value->dtype()));
      }
    }
  }
}

void check_form(const Node& node, const Schema& schema) {
  check_presence(node.inputs(), schema.inputs, "input");
  check_presence(node.outputs(), schema.outputs, "output");
  for (const Schema::AttributeSpec& spec : schema.attributes) {
    if (spec.required && !node.has_attr(spec.name) && !node.body(spec.name))
      fail("its attribute {} is missing", spec.name);
  }
}

}  // namespace

void check_operands(const Node& node, const Schema& schema) {
  check_form(node, schema);
  check_type_variables(node, schema);
}

void check_forms_in_bodies(const Graph& graph) {
  for (const Node* node : graph.all_nodes()) {
    const Schema* schema = node->graph().owner() ? newest_schema(node->op) : nullptr;
    try {
      if (schema) check_form(*node, *schema);
    } catch (const Error& error) {
      fail("{} cannot work: {}", node->label(), error.what());
    }
  }
}

}  // namespace onnxfit
