#include "referee/piece.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.hpp"
#include "formats/onnx_library.hpp"
#include "graph/op_traits.hpp"
#include "graph/schema.hpp"
#include "opsets/lower.hpp"
#include "partition/partition.hpp"
#include "shapes/infer.hpp"
#include "target/operands.hpp"

namespace onnxfit::referee {
namespace {

Specimen specimen_of(Model canonical, int opset) {
  const auto lifted = std::make_shared<const Model>(std::move(canonical));
  return {std::make_shared<const Model>(lower(*lifted, opset)), lifted, lifted->graph->nodes().back(), opset};
}

/// Whether leaving the attribute out would change what the node means.
bool is_telling(const Node& node, const Attribute& attribute) {
  const Schema* schema = newest_schema(node.op);
  const Schema::AttributeSpec* spec = schema ? schema->attribute(attribute.name) : nullptr;
  if (!spec) return true;
  if (spec->required || attribute.name == "kernel_shape") return false;
  if (const auto* list = std::get_if<Ints>(&attribute.value)) {
    return std::ranges::count(*list, attribute.name.find("pad") == std::string::npos ? 1 : 0) < std::ssize(*list);
  }
  if (!spec->has_default) return true;
  if (const auto* text = std::get_if<std::string>(&attribute.value)) return *text != spec->default_text;
  if (const auto* real = std::get_if<float>(&attribute.value)) return *real != spec->default_number;
  return static_cast<double>(node.int_attr(attribute.name)) != spec->default_number;
}

void flip_operand(Node& node, size_t slot) {
  Value& operand = *node.input(slot);
  Graph& graph = node.graph();
  if (operand.constant()) return operand.replace_uses_with(graph.add_input(operand.name, operand.type));
  const Ints dims = *operand.dims();
  graph.bind_input(operand, Tensor::from_doubles(operand.dtype(), dims, std::vector<double>(element_count(dims), 1)));
}

bool is_worth_flipping(const Node& node, size_t slot) {
  const Value* operand = node.input(slot);
  if (!operand) return false;
  if (operand->constant()) return slot == 0 || is_broadcasting(node) || node.is_any("Concat MatMul");
  constexpr int64_t most_elements = 1 << 22;
  return slot > 0 && node.graph().inputs().size() > 1 && is_arithmetic(operand->dtype()) && operand->dims() &&
         element_count(*operand->dims()) <= most_elements;
}

}  // namespace

Specimen cut_piece(const Model& model, const Nodes& nodes, int opset) {
  const std::unordered_set<const Node*> members(nodes.begin(), nodes.end());
  Stage stage{.nodes = nodes};
  for (Node* node : nodes) {
    const auto is_outside = [&](const Use& use) { return !members.contains(enclosing_node(*use.node, node->graph())); };
    for (Value* output : node->outputs()) {
      if (output && std::ranges::any_of(output->uses(), is_outside)) stage.outputs.push_back(output);
    }
  }
  return specimen_of(extract_stage(model, stage), opset);
}

Nodes with_ancestors(Node& node, const Nodes& among, int depth) {
  std::unordered_map<const Node*, int> steps = {{&node, 0}};
  Nodes found;
  for (size_t i = among.size(); i-- > 0;) {
    const auto entry = steps.find(among[i]);
    if (entry == steps.end()) continue;
    found.push_back(among[i]);
    const int next = entry->second + 1;
    for (const Value* operand : next <= depth ? among[i]->operands() : std::vector<Value*>()) {
      int& known = steps.try_emplace(operand->producer(), next).first->second;
      known = std::min(known, next);
    }
  }
  std::ranges::reverse(found);
  return found;
}

std::string form_key(const Node& node) {
  std::string key = node.op + '\n' + node.attributes.key();
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    const Value* input = node.input(slot);
    key += input ? input->type.text() + (input->constant() ? '=' : ',') : "-";
    if (input && is_parameter(node, slot) && input->constant()->is_small()) key += input->constant()->key();
  }
  for (const Body& body : node.bodies()) {
    for (const Node* inner : body.graph->nodes()) key += form_key(*inner);
  }
  return key + std::to_string(node.outputs().size());
}

std::vector<Specimen> near_misses(const Specimen& lone, int oldest) {
  std::vector<Specimen> misses;
  const auto add = [&](int opset, const std::function<void(Node&)>& change) {
    try {
      Model model = lone.lifted->clone();
      Node& node = *model.graph->nodes().back();
      change(node);
      forget_facts(node);
      infer(node);
      Specimen specimen = specimen_of(std::move(model), opset);
      libonnx::check(*specimen.written);
      misses.push_back(std::move(specimen));
    } catch (const Error&) {
      // A refusal of what is not valid would say nothing.
      return;
    }
  };
  const Node& node = *lone.node;
  for (const int opset : signature_opsets(node.op, {oldest, lone.opset})) {
    if (opset != lone.opset && misses.size() < 2) add(opset, [](Node&) {});
  }
  for (const Attribute& attribute : node.attributes) {
    if (is_telling(node, attribute)) add(lone.opset, [&](Node& copy) { copy.attributes.erase(attribute.name); });
  }
  add(lone.opset, spell_defaults);
  const auto* axis = std::get_if<int64_t>(node.attributes.find("axis"));
  if (axis && *axis < 0 && node.input(0) && node.input(0)->rank()) {
    add(lone.opset, [&](Node& copy) { copy.attributes.set({"axis", *axis + *node.input(0)->rank()}); });
  }
  for (size_t slot = 0; slot < std::min<size_t>(node.inputs().size(), 4); ++slot) {
    if (is_worth_flipping(node, slot)) add(lone.opset, [&](Node& copy) { flip_operand(copy, slot); });
  }
  if (node.inputs().size() > 2 && node.inputs().back()) {
    add(lone.opset, [](Node& copy) { copy.set_inputs({copy.inputs().begin(), copy.inputs().end() - 1}); });
  }
  return misses;
}

}  // namespace onnxfit::referee
