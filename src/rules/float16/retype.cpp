#include "rules/float16/retype.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/progress.hpp"
#include "ir/schema.hpp"
#include "ops/traits.hpp"
#include "rewrite/expressions.hpp"

namespace onnxfit {
namespace {

/// A setting with a type of its own, such as Resize's region, keeps its precision.
bool changes_operand(const Node& node, size_t slot, DType from, DType to) {
  const Schema& schema = *newest_schema(node.op);
  const Schema::Parameter* parameter = schema.input(slot);
  return node.input(slot) && node.input(slot)->dtype() == from && parameter && parameter->allows(to) &&
         (role_of(node, slot) != Role::setting || parameter->type_variable == schema.input(0)->type_variable);
}

bool changes_result(const Node& node, size_t slot, DType from, DType to) {
  if (!node.output(slot) || node.output(slot)->dtype() != from) return false;
  if (node.is_any("Cast ConstantOfShape")) return true;
  const Schema& schema = *newest_schema(node.op);
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (changes_operand(node, i, from, to) && schema.input(i)->type_variable == schema.output(slot)->type_variable) {
      return true;
    }
  }
  return false;
}

Tensor converted(const Tensor& elements, DType type) {
  Graph scratch;
  Builder b(scratch);
  return cast(b.constant(elements), type).tensor();
}

class Retyper {
 public:
  Retyper(Graph& graph, DType from, DType to, std::string_view rule)
      : graph_(graph), from_(from), to_(to), rule_(rule) {}

  std::vector<Node*> run(const std::vector<Node*>& nodes) {
    const std::vector<Node*> all = graph_.nodes();
    for (size_t i = 0; i + 1 < all.size(); ++i) successors_[all[i]] = all[i + 1];
    for (Node* node : nodes) change(*node);
    // Each result was cast back for its readers, and those among `nodes` have since been given the result itself.
    for (Node* cast : restoring_) {
      if (!cast->output()->uses().empty()) continue;
      cast->input(0)->name = cast->output()->name;
      graph_.erase(*cast);
    }
    for (Node* node : nodes) {
      if (node->op != "Cast" || node->input(0)->dtype() != node->output()->dtype() || is_read_outside(*node)) continue;
      node->output()->replace_uses_with(*node->input(0));
      graph_.erase(*node);
    }
    std::erase_if(casts_, [](const Node* cast) { return cast->is_erased(); });
    return std::move(casts_);
  }

 private:
  void change(Node& node) {
    checkpoint();
    members_.insert(&node);
    std::vector<Value*> results;
    for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
      if (changes_result(node, slot, from_, to_)) results.push_back(node.output(slot));
    }
    for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
      if (!changes_operand(node, slot, from_, to_)) continue;
      Value& operand = *node.input(slot);
      if (copies_.contains(&operand) || !node.is_any("Shape Size")) node.set_input(slot, &copy_of(operand, node));
    }
    if (node.op == "Cast" && !results.empty()) node.attributes.set({"to", to_});
    if (node.op == "ConstantOfShape") {
      const Tensor* element = node.tensor_attr("value");
      node.attributes.set({"value", converted(element ? *element : Tensor::scalar(from_, 0).reshaped({1}), to_)});
    }
    for (Value* result : results) {
      const std::vector<Use> readers(result->uses().begin(), result->uses().end());
      Value& restored = add_cast(*result, from_, node, successors_[&node]);
      std::swap(restored.name, result->name);
      for (const Use& use : readers) use.node->set_input(use.slot, &restored);
      result->type.dtype = to_;
      result->known.reset();
      copies_[&restored] = result;
      restoring_.push_back(restored.producer());
    }
  }

  Value& copy_of(Value& value, Node& reader) {
    Value*& copy = copies_[&value];
    if (!copy && value.constant()) copy = &graph_.add_constant(new_name(value), converted(*value.constant(), to_));
    if (!copy) copy = &add_cast(value, to_, reader, &reader);
    return *copy;
  }

  std::string new_name(const Value& value) {
    return graph_.unique_name(fmt::format("{}_{}", value.name, dtype_name(to_)));
  }

  Value& add_cast(Value& value, DType type, const Node& cause, Node* before) {
    Node& cast = *casts_.emplace_back(&graph_.add_node("Cast", {&value}, before));
    cast.attributes = {{"to", type}};
    cast.origin = {cause.origin.nodes, {rule_}};
    cast.name = graph_.unique_name(value.name + "__cast");
    members_.insert(&cast);
    Value& result = cast.add_output(new_name(value));
    result.type = {type, value.type.shape};
    result.range = value.range;
    result.special_values = value.special_values;
    return result;
  }

  bool is_read_outside(const Node& node) const {
    return std::ranges::any_of(node.output()->uses(), [&](const Use& use) { return !members_.contains(use.node); });
  }

  Graph& graph_;
  DType from_;
  DType to_;
  std::string_view rule_;
  std::unordered_map<const Node*, Node*> successors_;
  std::unordered_set<const Node*> members_;
  /// A value of the old type, in the new one.
  std::unordered_map<const Value*, Value*> copies_;
  std::vector<Node*> casts_;
  std::vector<Node*> restoring_;
};

}  // namespace

bool can_retype(const Node& node, DType from, DType to) {
  const auto is_opaque = [](const Value* value) { return value && !value->type.opaque.empty(); };
  if (!newest_schema(node.op) || !node.bodies().empty() || is_random(node) || node.is_any("BitCast CastLike EyeLike") ||
      has(node, Trait::quantize | Trait::dequantize | Trait::quantized) ||
      std::ranges::any_of(node.inputs(), is_opaque) || std::ranges::any_of(node.outputs(), is_opaque)) {
    return false;
  }
  return changes_result(node, 0, from, to) || changes_operand(node, 0, from, to);
}

std::vector<Node*> retype(Graph& graph, const std::vector<Node*>& nodes, DType from, DType to, std::string_view rule) {
  return Retyper(graph, from, to, rule).run(nodes);
}

}  // namespace onnxfit
