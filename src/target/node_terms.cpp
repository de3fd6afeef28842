#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "ir/graph.hpp"
#include "ir/schema.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "ops/opsets/export.hpp"
#include "ops/patterns/patterns.hpp"
#include "quant/group.hpp"
#include "quant/parameters.hpp"
#include "target/vocabulary.hpp"

namespace onnxfit::language {
namespace {

template <typename Numbers>
Datum if_known(const std::optional<Numbers>& known) {
  return known ? from_numbers(*known) : Datum{};
}

Datum window_part(const Node& node, Ints Window::* part) {
  const std::optional<Window> window = window_of(node);
  return window ? from_numbers((*window).*part) : Datum{};
}

/// Known even where the whole window is not, as with automatic padding of a dynamic size.
Datum per_spatial_axis(const Node& node, std::string_view attribute, int64_t fallback) {
  if (node.has_attr(attribute)) return read_attribute(node, attribute);
  const std::optional<int64_t> rank = node.input(0)->rank();
  return rank ? from_numbers(Ints(std::max<int64_t>(*rank - 2, 0), fallback)) : Datum{};
}

Datum kernel(const Node& node, int /*opset*/) {
  return node.has_attr("kernel_shape") ? read_attribute(node, "kernel_shape") : window_part(node, &Window::kernel);
}

Datum normal_axis_of(const Node& node, int /*opset*/) {
  const int64_t axis = node.int_attr("axis");
  if (axis >= 0) return from_number(axis);
  const std::optional<int64_t> rank = node.input(0)->rank();
  return rank ? from_number(axis + *rank) : Datum{};
}

Datum slice_part(const Node& node, int64_t SliceAxis::* part) {
  const auto axes = slice_axes(node);
  return axes ? list_of(*axes, [&](const SliceAxis& axis) { return from_number(axis.*part); }) : Datum{};
}

Datum since(const Node& node, int opset) {
  const Schema* schema =
      node.op.domain().empty() ? find_schema(op_at_opset(node, opset), opset) : newest_schema(node.op);
  return schema ? from_number(schema->since) : Datum{};
}

Datum up_to_last_present(std::vector<Value*> values) {
  while (!values.empty() && !values.back()) values.pop_back();
  return list_of(values, from_tensor);
}

Datum data_inputs(const Node& node, int /*opset*/) {
  Datum data = from_list({});
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    if (node.input(slot) && !is_parameter(node, slot)) data.items.push_back(from_tensor(node.input(slot)));
  }
  return data;
}

Datum blank_inputs(const Node& node, int /*opset*/) {
  Ints slots = iota(0, std::ssize(node.inputs()));
  std::erase_if(slots, [&](int64_t slot) { return node.input(slot) != nullptr; });
  return from_numbers(slots);
}

Datum attribute_names(const Node& node, int /*opset*/) {
  Datum names = from_list({});
  for (const Attribute& attribute : node.attributes) names.items.push_back(from_text(attribute.name));
  return names;
}

Datum pattern_end(const Node& node, int /*opset*/) {
  const std::vector<Pattern> patterns = patterns_around(node);
  return from_node(patterns.empty() ? nullptr : &patterns.back().last());
}

template <typename Read>
Datum of_pattern(const Node& last, Read read) {
  const std::optional<Pattern> pattern = pattern_ending_at(last);
  return pattern ? read(*pattern) : none();
}

Datum spelling(const Node& last, Pattern::Order order) {
  // A datum does not own its text, and there are few spellings.
  thread_local std::set<std::string> seen;
  return of_pattern(last,
                    [&](const Pattern& pattern) { return from_text(*seen.insert(pattern.spelling(order)).first); });
}

Datum pattern_name(const Node& node, int /*opset*/) {
  return of_pattern(node, [](const Pattern& pattern) { return from_text(pattern.name); });
}

Datum pattern_factor(const Node& node, int /*opset*/) {
  return of_pattern(node, [](const Pattern& pattern) { return from_number(pattern.factor); });
}

Datum self_contained(const Node& node, int /*opset*/) {
  const std::optional<Pattern> pattern = pattern_ending_at(node);
  return from_truth(pattern && pattern->is_self_contained());
}

Datum folded_bias(const Node& node, int /*opset*/) {
  std::array<std::vector<double>, 4> parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    parameters.at(i) = parameter_values(node.input(i + 1)).value_or(std::vector<double>());
    if (parameters.at(i).empty() || parameters.at(i).size() != parameters[0].size()) return {};
  }
  auto& [scale, bias, mean, variance] = parameters;
  for (size_t i = 0; i < bias.size(); ++i)
    bias[i] -= mean[i] * scale[i] / std::sqrt(variance[i] + node.float_attr("epsilon"));
  return from_numbers(bias);
}

constexpr std::array all_node_terms = std::to_array<NodeTerm>({
    {"op", {Base::op}, "*", [](const Node& node, int) { return from_text(node.op.name()); }},
    {"opset", number, "*", [](const Node&, int opset) { return from_number(opset); }},
    {"since", number, "*", since},
    {"input", tensor, "*", [](const Node& node, int) { return from_tensor(node.input(0)); }},
    {"output", tensor, "*", [](const Node& node, int) { return from_tensor(node.output(0)); }},
    {"inputs", tensors, "*", [](const Node& node, int) { return up_to_last_present(node.inputs()); }},
    {"outputs", tensors, "*", [](const Node& node, int) { return up_to_last_present(node.outputs()); }},
    {"data_inputs", tensors, "*", data_inputs},
    {"blank_inputs", numbers, "*", blank_inputs},
    {"attributes", {Base::text, 1}, "*", attribute_names},
    {"graph_inputs", tensors, "*", [](const Node& node, int) { return list_of(node.graph().inputs(), from_tensor); }},
    {"in_body", truth, "*", [](const Node& node, int) { return from_truth(node.graph().owner() != nullptr); }},
    {"in_qdq_group", truth, "*", [](const Node& node, int) { return from_truth(is_in_qdq_group(node)); }},
    {"in_quantized_graph", truth, "*", [](const Node& node, int) { return from_truth(node.graph().is_quantized); }},
    {"pattern_end", {Base::node}, "*", pattern_end},
    {"pattern_name", {Base::text}, "*", pattern_name},
    {"pattern_factor", number, "*", pattern_factor},
    {"self_contained", truth, "*", self_contained},
    {"spelling", {Base::text}, "*", [](const Node& node, int) { return spelling(node, Pattern::Order::written); }},
    {"sorted_spelling",
     {Base::text},
     "*",
     [](const Node& node, int) { return spelling(node, Pattern::Order::sorted); }},
    {"kernel", numbers, Trait::window, kernel},
    {"strides", numbers, Trait::window, [](const Node& node, int) { return per_spatial_axis(node, "strides", 1); }},
    {"dilations", numbers, Trait::window, [](const Node& node, int) { return per_spatial_axis(node, "dilations", 1); }},
    {"pads", numbers, Trait::window, [](const Node& node, int) { return window_part(node, &Window::pads); }},
    {"output_padding", numbers, Trait::transposed,
     [](const Node& node, int) { return per_spatial_axis(node, "output_padding", 0); }},
    {"axis", number, Trait::along_axis, normal_axis_of},
    {"written_axis", number, Trait::along_axis, [](const Node& node, int) { return read_attribute(node, "axis"); }},
    {"perm", numbers, "Transpose", [](const Node& node, int) { return if_known(permutation_of(node)); }},
    {"reduced_axes", numbers, Trait::reduction, [](const Node& node, int) { return if_known(reduced_axes(node)); }},
    {"folded_bias", numbers, "BatchNormalization", folded_bias},
    {"amounts", numbers, "Pad", [](const Node& node, int) { return if_known(pad_amounts(node)); }},
    {"factors", numbers, "Resize", [](const Node& node, int) { return if_known(resize_scales(node)); }},
    {"sliced_axes", numbers, "Slice", [](const Node& node, int) { return slice_part(node, &SliceAxis::axis); }},
    {"slice_steps", numbers, "Slice", [](const Node& node, int) { return slice_part(node, &SliceAxis::step); }},
});

Datum default_of(const Node& node, std::string_view name) {
  const Schema* schema = newest_schema(node.op);
  const Schema::AttributeSpec* spec = schema ? schema->attribute(name) : nullptr;
  if (!spec || !spec->has_default) return none();
  return spec->kind == Schema::AttributeSpec::Kind::text ? from_text(spec->default_text)
                                                         : from_number(spec->default_number);
}

}  // namespace

std::span<const NodeTerm> node_terms() { return all_node_terms; }

Datum read_attribute(const Node& node, std::string_view name) {
  const AttributeValue* value = node.attributes.find(name);
  if (!value) return default_of(node, name);
  if (const auto* integer = std::get_if<int64_t>(value)) return from_number(*integer);
  if (const auto* real = std::get_if<float>(value)) return from_number(*real);
  if (const auto* text = std::get_if<std::string>(value)) return from_text(*text);
  if (const auto* integers = std::get_if<Ints>(value)) return from_numbers(*integers);
  if (const auto* reals = std::get_if<Floats>(value)) return from_numbers(*reals);
  if (const auto* texts = std::get_if<Strings>(value)) return list_of(*texts, from_text);
  return {};
}

}  // namespace onnxfit::language
