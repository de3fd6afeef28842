#include <algorithm>
#include <string_view>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/copy.hpp"
#include "ir/schema.hpp"
#include "ops/op_info.hpp"
#include "ops/opsets/import_steps.hpp"

namespace onnxfit {
namespace {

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
  const History& history = info_of(node).history;
  if (history.newer_meaning && std::ranges::none_of(node.attributes, is_reference)) {
    if (const std::string_view what = history.newer_meaning(node, opset); !what.empty()) refuse(what);
  }
  const Attributes neutral = history.newer_attributes ? history.newer_attributes() : Attributes();
  for (const Attribute& attribute : Attributes(node.attributes)) {
    if (schema->attribute(attribute.name)) continue;
    const AttributeValue* as_before = neutral.find(attribute.name);
    const bool is_as_before = as_before && attribute_text(*as_before) == attribute_text(attribute.value);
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
