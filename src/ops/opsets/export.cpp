#include "ops/opsets/export.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/fail.hpp"
#include "ir/schema.hpp"
#include "ops/op_info.hpp"
#include "ops/opsets/import_steps.hpp"

namespace onnxfit {
namespace {

/// Before this version, initializers must be inputs as well, which a body's cannot be.
constexpr int64_t free_initializers_ir = 4;

void respell(Node& node, int opset) {
  Spelling spelling = spell(node, opset);
  if (!spelling.fault.empty()) fail("{} cannot be written at opset {}: {}", node.label(), opset, spelling.fault);
  std::vector<Value*> inputs;
  for (Spelling::Operand& operand : spelling.inputs) {
    if (operand.made) operand.value = &add_constant(node, fmt::format("input{}", inputs.size()), *operand.made);
    inputs.push_back(operand.value);
  }
  node.op = spelling.op;
  node.attributes = std::move(spelling.attributes);
  node.set_inputs(std::move(inputs));
}

/// Runtimes want each result of a body to come from a node of its own in that body.
void produce_outputs(Graph& body) {
  std::vector<Value*> outputs = body.outputs();
  std::set<const Value*> seen;
  for (Value*& output : outputs) {
    if (seen.insert(output).second && output->producer() && &output->graph() == &body) continue;
    Node& node = output->constant() ? body.add_node("Constant", {}) : body.add_node("Identity", {output});
    if (output->constant()) node.attributes.set({"value", *output->constant()});
    Value& copy = node.add_output(body.unique_name(output->name + "_result"));
    copy.type = output->type;
    output = &copy;
  }
  body.set_outputs(std::move(outputs));
}

/// Puts the file's own size names back, and its shape where inference has none.
void restore_interface(const Model& model) {
  if (!model.declared_types) return;
  const std::unordered_map<std::string, Type> types(model.declared_types->begin(), model.declared_types->end());
  for (const auto* values : {&model.graph->inputs(), &model.graph->outputs()}) {
    for (Value* value : *values) {
      const auto found = types.find(value->name);
      if (found == types.end() || !found->second.shape) continue;
      const Shape& declared = *found->second.shape;
      if (!value->type.shape) value->type.shape = declared;
      if (value->type.shape->size() != declared.size()) continue;
      for (size_t axis = 0; axis < declared.size(); ++axis) {
        Dim& size = (*value->type.shape)[axis];
        if (!size.is_static() && declared[axis].name()) size = declared[axis];
      }
    }
  }
}

void import_used_domains(Model& model) {
  std::set<std::string, std::less<>> used = {""};
  for (const Node* node : model.graph->all_nodes()) used.emplace(node->op.domain());
  std::vector<Opset> imports;
  for (const Opset& opset : model.opsets) {
    if (used.erase(opset.domain) > 0) imports.push_back(opset);
  }
  for (const std::string& domain : used) imports.push_back({domain, 1});
  model.opsets = std::move(imports);
}

bool is_writable(const std::vector<Node*>& nodes, int opset) {
  return std::ranges::all_of(nodes, [&](const Node* node) { return spell(*node, opset).fault.empty(); });
}

}  // namespace

OpId op_at_opset(const Node& node, int opset) {
  const History& history = info_of(node).history;
  return opset < history.succeeded_in ? history.predecessor : node.op;
}

int writable_opset(const Graph& graph, int preferred) {
  const std::vector<Node*> nodes = graph.all_nodes();
  for (int opset = preferred; opset <= newest_opset(); ++opset) {
    if (is_writable(nodes, opset)) return opset;
  }
  for (int opset = preferred - 1; opset >= oldest_opset; --opset) {
    if (is_writable(nodes, opset)) return opset;
  }
  return preferred;
}

FileModel export_model(CanonicalModel&& canonical, int opset) {
  FileModel model{std::move(canonical)};
  if (opset != model.opset() || model.ir_version == 0) model.ir_version = ir_version_for(opset);
  model.set_opset("", opset);
  const std::vector<Node*> nodes = model.graph->all_nodes();
  for (Node* node : nodes) {
    respell(*node, opset);
    for (const Body& body : node->bodies()) {
      produce_outputs(*body.graph);
      model.ir_version = std::max(model.ir_version, free_initializers_ir);
    }
  }
  name_inner_sizes(*model.graph);
  restore_interface(model);
  import_used_domains(model);
  return model;
}

FileModel export_model(CanonicalModel&& canonical) {
  const int opset = writable_opset(*canonical.graph, std::max(canonical.opset(), oldest_opset));
  return export_model(std::move(canonical), opset);
}

}  // namespace onnxfit
