#include "confirm/piece.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.hpp"
#include "io/onnx_library.hpp"
#include "ir/schema.hpp"
#include "ops/infer.hpp"
#include "ops/operands.hpp"
#include "ops/opsets/export.hpp"
#include "ops/traits.hpp"
#include "partition/partition.hpp"

namespace onnxfit::confirm {
namespace {

TestCase test_case_of(CanonicalModel canonical, int opset) {
  const auto imported = std::make_shared<const CanonicalModel>(std::move(canonical));
  return {std::make_shared<const FileModel>(export_model(*imported, opset)), imported, imported->graph->nodes().back(),
          opset};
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
  if (operand->constant()) return slot == 0 || has(node, Trait::broadcasting | Trait::matrix_product | Trait::join);
  constexpr int64_t most_elements = 1 << 22;
  return slot > 0 && node.graph().inputs().size() > 1 && is_arithmetic(operand->dtype()) && operand->dims() &&
         element_count(*operand->dims()) <= most_elements;
}

}  // namespace

TestCase cut_piece(const CanonicalModel& model, const Nodes& nodes, int opset) {
  const std::unordered_set<const Node*> members(nodes.begin(), nodes.end());
  Stage stage{.nodes = nodes};
  for (Node* node : nodes) {
    const auto is_outside = [&](const Use& use) { return !members.contains(enclosing_node(*use.node, node->graph())); };
    for (Value* output : node->outputs()) {
      if (output && std::ranges::any_of(output->uses(), is_outside)) stage.outputs.push_back(output);
    }
  }
  return test_case_of(extract_stage(model, stage), opset);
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

std::string signature_key(const Node& node) {
  std::string key = node.op.name() + '\n' + node.attributes.key();
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    const Value* input = node.input(slot);
    key += input ? input->type.text() + (input->constant() ? '=' : ',') : "-";
    if (input && is_parameter(node, slot) && input->constant()->is_small()) key += input->constant()->key();
  }
  for (const Body& body : node.bodies()) {
    for (const Node* inner : body.graph->nodes()) key += signature_key(*inner);
  }
  return key + std::to_string(node.outputs().size());
}

std::vector<TestCase> near_misses(const TestCase& single, int oldest) {
  std::vector<TestCase> misses;
  const auto add = [&](int opset, const std::function<void(Node&)>& change) {
    try {
      CanonicalModel model = single.imported->clone();
      Node& node = *model.graph->nodes().back();
      change(node);
      forget_facts(node);
      infer(node);
      TestCase test_case = test_case_of(std::move(model), opset);
      libonnx::check(*test_case.written);
      misses.push_back(std::move(test_case));
    } catch (const Error&) {
      // A refusal of what is not valid would say nothing.
      return;
    }
  };
  const Node& node = *single.node;
  for (const int opset : signature_opsets(node.op, {oldest, single.opset})) {
    if (opset != single.opset && misses.size() < 2) add(opset, [](Node&) {});
  }
  for (const Attribute& attribute : node.attributes) {
    if (is_telling(node, attribute)) add(single.opset, [&](Node& copy) { copy.attributes.erase(attribute.name); });
  }
  add(single.opset, spell_defaults);
  const auto* axis = std::get_if<int64_t>(node.attributes.find("axis"));
  if (axis && *axis < 0 && node.input(0) && node.input(0)->rank()) {
    add(single.opset, [&](Node& copy) { copy.attributes.set({"axis", *axis + *node.input(0)->rank()}); });
  }
  for (size_t slot = 0; slot < std::min<size_t>(node.inputs().size(), 4); ++slot) {
    if (is_worth_flipping(node, slot)) add(single.opset, [&](Node& copy) { flip_operand(copy, slot); });
  }
  if (node.inputs().size() > 2 && node.inputs().back()) {
    add(single.opset, [](Node& copy) { copy.set_inputs({copy.inputs().begin(), copy.inputs().end() - 1}); });
  }
  return misses;
}

}  // namespace onnxfit::confirm
