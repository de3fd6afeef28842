#include "ops/opsets/newer.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/copy.hpp"
#include "ir/schema.hpp"

namespace onnxfit {
namespace {

/// An attribute of opset 28 or 29, and the value with which its operator computes what it did before.
struct AddedAttribute {
  OpId op;
  std::string_view name;
  AttributeValue as_before;
};

std::span<const AddedAttribute> added_attributes() {
  static const std::array<AddedAttribute, 5> table{{{"CausalConvWithState", "dilation", int64_t{1}},
                                                    {"HammingWindow", "alpha", 25.0F / 46},
                                                    {"HammingWindow", "beta", 21.0F / 46},
                                                    {"MeanVarianceNormalization", "epsilon", 1e-9F},
                                                    {"SpaceToDepth", "mode", std::string("DCR")}}};
  return table;
}

/// What is new in opset 28 or 29 about a node that has no new attribute; empty if nothing is.
std::string_view new_meaning(const Node& node, int opset) {
  if (node.is_any("ScatterElements ScatterND") && node.string_attr("reduction", "") == "mean") return "takes a mean";
  if (node.op == "MeanVarianceNormalization" && node.attributes.find("axes") && node.ints_attr("axes").empty()) {
    return "has an empty list of axes";
  }
  const bool has_coefficients = node.attributes.find("alpha") && node.attributes.find("beta");
  return node.op == "HammingWindow" && opset >= 29 && !has_coefficients ? "has new coefficients" : "";
}

void read_node(Node& node, int opset) {
  const auto refuse = [&](std::string_view what) {
    fail(
        "the model is at opset {}, and {} {}. This onnxfit knows the operators up to opset {}: export the model at "
        "that",
        opset, node.label(), what, newest_opset());
  };
  const Schema* schema = newest_schema(node.op);
  if (!schema) return refuse("is a newer operator");
  const auto is_reference = [](const Attribute& each) {
    return std::holds_alternative<AttributeReference>(each.value);
  };
  if (std::ranges::none_of(node.attributes, is_reference)) {
    if (const std::string_view what = new_meaning(node, opset); !what.empty()) refuse(what);
  }
  for (const Attribute& attribute : Attributes(node.attributes)) {
    if (schema->attribute(attribute.name)) continue;
    const bool is_as_before = std::ranges::any_of(added_attributes(), [&](const AddedAttribute& added) {
      return added.op == node.op && added.name == attribute.name &&
             attribute_text(added.as_before) == attribute_text(attribute.value);
    });
    if (!is_as_before) refuse("has the newer attribute " + in_quotes(attribute.name));
    node.attributes.erase(attribute.name);
  }
}

}  // namespace

void read_at_newest_opset(FileModel& written) {
  const auto read_graph = [&](const Graph& graph) {
    for (Node* node : graph.all_nodes()) {
      const bool is_call = std::ranges::count(written.functions, node->op, &Function::op) > 0;
      if (node->op.domain().empty() && !is_call) read_node(*node, written.opset());
    }
  };
  read_graph(*written.graph);
  for (Function& function : written.functions) {
    // Copies of a model share their functions' bodies.
    const auto body = std::make_shared<Graph>();
    Copier(*body).copy_graph(*function.body);
    read_graph(*body);
    function.body = body;
    for (Opset& opset : function.opsets) {
      if (opset.domain.empty()) opset.version = std::min(opset.version, newest_opset());
    }
  }
  written.set_opset("", newest_opset());
  written.ir_version = std::min(written.ir_version, ir_version_for(newest_opset()));
}

void refuse_newer_types(const Graph& graph) {
  for (const Node* node : graph.all_nodes()) {
    const Schema* schema = node->op.domain().empty() ? newest_schema(node->op) : nullptr;
    for (size_t slot = 0; schema && slot < node->inputs().size(); ++slot) {
      const DType dtype = node->input(slot) && schema->input(slot) ? node->input(slot)->dtype() : DType::undefined;
      if (dtype == DType::undefined || !node->input(slot)->type.opaque.empty()) continue;
      const bool floors_floats = node->op == "Mod" && is_float(dtype) && node->int_attr("fmod") == 0;
      if (floors_floats || !schema->input(slot)->allows(dtype)) {
        fail("{} does not take {} that way", node->label(), dtype_name(dtype));
      }
    }
  }
}

}  // namespace onnxfit
