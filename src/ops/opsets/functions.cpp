#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/progress.hpp"
#include "ir/copy.hpp"
#include "ir/schema.hpp"
#include "ops/opsets/import_steps.hpp"

namespace onnxfit {
namespace {

void bind_attributes(Node& node, const Function& function, const Node& call) {
  Attributes bound;
  for (const Attribute& attribute : node.attributes) {
    const auto* reference = std::get_if<AttributeReference>(&attribute.value);
    const AttributeValue* value = reference ? call.attributes.find(reference->name) : &attribute.value;
    if (!value) value = function.attribute_defaults.find(reference->name);
    if (value) bound.set({attribute.name, *value});
  }
  node.attributes = std::move(bound);
}

class Inliner {
 public:
  explicit Inliner(Model& model) : model_(&model) {
    for (const Function& function : model.functions) functions_[{function.op, function.overload}] = &function;
  }

  /// Counts first, so that a small file cannot unfold into a huge graph.
  size_t inlined_size(const Graph& graph, int depth = 0) {
    if (depth > limits::nesting) {
      throw LimitError(
          fmt::format("local functions call themselves, or pass the nesting limit of {}", limits::nesting));
    }
    size_t total = 0;
    for (const Node* node : graph.all_nodes()) {
      const Function* function = callee(*node);
      if (function && !sizes_.contains(function)) {
        const size_t size = inlined_size(*function->body, depth + 1);
        sizes_[function] = size;
      }
      total += 1 + (function ? sizes_[function] : 0);
      if (total > limits::nodes) {
        throw LimitError(
            fmt::format("with its functions inlined, the model passes the limit of {} nodes", limits::nodes));
      }
    }
    return total;
  }

  void inline_all() {
    std::vector<Node*> pending = model_->graph->all_nodes();
    while (!pending.empty()) {
      checkpoint();
      Node& node = *pending.back();
      pending.pop_back();
      if (const Function* function = callee(node)) inline_call(node, *function, pending);
    }
  }

 private:
  [[nodiscard]] const Function* callee(const Node& node) const {
    const auto found = functions_.find({node.op, node.overload.value_or("")});
    return found == functions_.end() || node.is_erased() ? nullptr : found->second;
  }

  void inline_call(Node& call, const Function& function, std::vector<Node*>& added) {
    const std::unique_ptr<Graph> body = instantiate(function, call);
    if (call.inputs().size() > body->inputs().size() || call.outputs().size() > body->outputs().size()) {
      fail("{} has more inputs or outputs than its function", call.label());
    }
    for (const Opset& opset : function.opsets) {
      if (model_->opset(opset.domain) == 0) model_->set_opset(opset.domain, opset.version);
    }
    Graph& graph = call.graph();
    const std::string prefix = (call.name.empty() ? std::string(call.op.type()) : call.name) + "/";
    rename(*body, prefix, call);

    Copier copier(graph);
    for (size_t slot = 0; slot < call.inputs().size(); ++slot) {
      if (call.input(slot)) copier.bind(*body->inputs()[slot], *call.input(slot));
    }
    for (const Node* node : body->nodes()) {
      Node& copy = copier.copy(*node, &call);
      added.push_back(&copy);
      for (const Body& inner : copy.bodies()) {
        for (Node* nested : inner.graph->all_nodes()) added.push_back(nested);
      }
    }
    std::vector<Value*> taken;
    for (size_t slot = 0; slot < call.outputs().size(); ++slot) {
      if (!call.output(slot)) continue;
      Value* result = &copier.map(*body->outputs()[slot]);
      if (!body->outputs()[slot]->producer() || std::ranges::find(taken, result) != taken.end()) {
        Node& identity = graph.add_node("Identity", {result}, &call);
        identity.origin = call.origin;
        result = &identity.add_output();
      }
      copy_description(*call.output(slot), *result);
      call.output(slot)->replace_uses_with(*result);
      taken.push_back(result);
    }
    graph.erase(call);
  }

  static void rename(Graph& body, const std::string& prefix, const Node& call) {
    const auto rename_value = [&](Value* value) {
      if (value) value->name = call.graph().unique_name(prefix + value->name);
    };
    std::ranges::for_each(body.inputs(), rename_value);
    std::ranges::for_each(body.constants(), rename_value);
    for (Node* node : body.nodes()) {
      node->name = call.graph().unique_name(prefix + (node->name.empty() ? std::string(node->op.type()) : node->name));
      node->origin = call.origin;
      std::ranges::for_each(node->outputs(), rename_value);
      for (const Body& inner : node->bodies()) rename(*inner.graph, prefix, call);
    }
  }

  Model* model_;
  std::map<std::pair<OpId, std::string>, const Function*> functions_;
  std::map<const Function*, size_t> sizes_;
};

}  // namespace

std::unique_ptr<Graph> instantiate(const Function& function, const Node& call) {
  auto body = std::make_unique<Graph>();
  Copier(*body).copy_graph(*function.body);
  for (Node* node : body->all_nodes()) bind_attributes(*node, function, call);
  for (size_t slot = 0; slot < body->inputs().size(); ++slot) {
    Value& parameter = *body->inputs()[slot];
    if (!call.input(slot) && parameter.is_output()) fail("{} omits an input that it returns", call.label());
    while (!call.input(slot) && !parameter.uses().empty()) {
      parameter.uses().back().node->set_input(parameter.uses().back().slot, nullptr);
    }
  }
  const auto imported = std::ranges::find(function.opsets, "", &Opset::domain);
  upgrade(*body, imported == function.opsets.end() ? newest_opset() : imported->version);
  return body;
}

void inline_functions(Model& model) {
  if (model.functions.empty()) return;
  Inliner inliner(model);
  inliner.inlined_size(*model.graph);
  inliner.inline_all();
  model.functions.clear();
}

}  // namespace onnxfit
