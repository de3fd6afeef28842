#include "confirm/features.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/schema.hpp"
#include "ops/operands.hpp"
#include "ops/traits.hpp"

namespace onnxfit::confirm {
namespace {

using Features = std::vector<Feature>;
constexpr bool size = true;

void add_list(Features& features, const std::string& name) {
  features.push_back({fmt::format("max({})", name), 1.1, size});
  features.push_back({fmt::format("min({})", name), 1.6, size});
  features.push_back({fmt::format("same({})", name), 1.7});
  features.push_back({fmt::format("len({})", name), 1.7, size});
  features.push_back({name, 2.5});
}

void add_attributes(Features& features, const Node& node) {
  using Kind = Schema::AttributeSpec::Kind;
  const Schema* schema = newest_schema(node.op);
  if (!schema) {
    for (const Attribute& attribute : node.attributes) {
      const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
      if (std::ranges::all_of(attribute.name, is_plain)) features.push_back({attribute.name, 1, !size, true});
    }
    return;
  }
  for (const Schema::AttributeSpec& spec : schema->attributes) {
    const std::string name(spec.name);
    features.push_back({fmt::format("'{}' in attributes", name), spec.has_default ? 1.9 : 1.5});
    if (name == "kernel_shape" || name == "perm" || name == "to") continue;
    if (spec.kind == Kind::integers || spec.kind == Kind::reals) {
      add_list(features, name);
    } else if (spec.kind <= Kind::texts) {
      features.push_back({name, name == "axis" ? 1.3 : 1, name == "group", !spec.has_default});
    }
  }
}

/// The specification's name for an operand, unless it stands for several.
std::string operand_name(const Node& node, size_t slot) {
  const Schema* schema = newest_schema(node.op);
  const Schema::Parameter* formal = schema ? schema->input(slot) : nullptr;
  if (slot == 0) return "input";
  if (!formal || formal->arity == Schema::Parameter::Arity::variadic) return fmt::format("inputs[{}]", slot);
  return std::string(formal->name);
}

void add_operands(Features& features, const Node& node) {
  const Schema* schema = newest_schema(node.op);
  const size_t count = std::min<size_t>(std::max(node.inputs().size(), schema ? schema->inputs.size() : 0), 9);
  for (size_t slot = 0; slot < count; ++slot) {
    const std::string name = operand_name(node, slot);
    const double later = slot == 0 ? 0 : 0.3;
    features.push_back({name + ".constant"});
    features.push_back({fmt::format("has({})", name), 1.3});
    features.push_back({name + ".dtype", 1.2 + later});
    features.push_back({name + ".rank", 1.3 + later, size, slot > 0});
    features.push_back({name + ".graph_input", 3});
    features.push_back({name + ".shape", 4});
    if (slot == 0) continue;
    features.push_back({name + ".size == 1", 1.6});
    features.push_back({name + ".value", 2, !size, true});
    if (is_parameter(node, slot)) features.push_back({fmt::format("min({}.values) < 0", name), 1.7});
  }
}

}  // namespace

std::vector<const Value*> tensors_of(const Node& node) {
  std::vector<const Value*> tensors;
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    if (node.input(slot) && !is_parameter(node, slot)) tensors.push_back(node.input(slot));
  }
  std::ranges::copy_if(node.outputs(), std::back_inserter(tensors), std::identity());
  return tensors;
}

int highest_rank_of(const Node& node) {
  int64_t highest = 0;
  for (const Value* tensor : tensors_of(node)) highest = std::max(highest, tensor->rank().value_or(0));
  return static_cast<int>(highest);
}

bool is_static(const Node& node) {
  return std::ranges::all_of(tensors_of(node), [](const Value* tensor) { return tensor->dims().has_value(); });
}

std::vector<Feature> features_of(const Node& node) {
  Features features;
  add_attributes(features, node);
  add_operands(features, node);
  add_list(features, "kernel");
  features.insert(features.end(), {
                                      {std::string(highest_rank), 1.25, size},
                                      {std::string(all_static), 1.2},
                                      {"opset", 1.35, size},
                                      {"output.dtype", 1.4},
                                      {"output.rank", 1.5, size},
                                      {"output.rank == input.rank", 1.8},
                                      {"len(inputs)", 1.6, size},
                                      {"len(outputs)", 1.3, size},
                                      {"input.size == 0", 1.2},
                                      {"input.shape[0] == 1", 1.8},
                                      {"axis == input.rank - 1", 1.1},
                                      {"written_axis < 0", 1.15},
                                      {"pads[:len(kernel)] == pads[len(kernel):]", 1.05},
                                      {"group == 1 or group == input.shape[1]", 1.5},
                                      {"perm[0] == 0", 1.2},
                                      {"perm", 2},
                                      {"len(reduced_axes)", 1.5, size},
                                      {"len(reduced_axes) == input.rank", 1.4},
                                      {"0 in reduced_axes", 1.4},
                                      {"1 in reduced_axes", 1.6},
                                      {"input.rank - 1 in reduced_axes", 1.5},
                                      {"reduced_axes", 2.5},
                                      {"max(slice_steps)", 1.1, size},
                                      {"min(slice_steps) < 0", 1.1},
                                      {"len(sliced_axes)", 1.5, size},
                                      {"0 in sliced_axes", 1.5},
                                      {"min(amounts) < 0", 1.1},
                                      {"amounts[:2] == [0, 0]", 1.4},
                                      {"factors[:2] == [1, 1]", 1.2},
                                      {"min(factors) < 1", 1.3},
                                      {"all(f == round(f) for f in factors)", 1.3},
                                      {"max(input.shape)", 3.2, size},
                                      {"max(output.shape)", 3.3, size},
                                      {"input.size", 3.5, size},
                                      {"output.graph_output", 3.5},
                                      {"output.shape", 4},
                                  });
  if (has(node, Trait::broadcasting | Trait::matrix_product | Trait::join)) {
    features.insert(features.end(),
                    {{"same(t.shape for t in inputs)", 1.3},
                     {"same(t.rank for t in inputs)", 1.3},
                     {"any(t.constant for t in inputs)", 1.2},
                     {"input.shape == output.shape", 1.5},
                     {"same(t.shape[:-2] for t in inputs)", 1.8},
                     {"inputs[1].size in [1, output.size]", 1.3},
                     {"inputs[1].size in [1, output.size] or inputs[1].shape[-3:] == [output.shape[1], 1, 1]", 1.25},
                     {"inputs[1].size == output.shape[1]", 1.8}});
  }
  if (is_data_movement(node) && !is_view(node) && role_of(node, 1) == Role::count) {
    features.push_back({"count(input.shape[i] != output.shape[i] for i in range(input.rank))", 1.6, size});
  }
  if (is_data_movement(node) && node.outputs().size() > 1) features.push_back({"same(t.shape for t in outputs)", 1.4});
  return features;
}

}  // namespace onnxfit::confirm
