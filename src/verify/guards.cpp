#include "verify/guards.hpp"

#include <string>
#include <unordered_map>
#include <utility>

#include "verify/survey.hpp"

namespace onnxfit::verification {
namespace {

/// Adds nodes before one that is guarded. They are named after the fault, which is how it gets into the error.
class Guard {
 public:
  Guard(Node& node, std::string fault) : node_(&node), graph_(&node.graph()), fault_(std::move(fault)) {}

  Value* add(const char* op, std::vector<Value*> inputs, DType result = DType::int64) {
    Node& added = graph_->add_node(op, std::move(inputs), node_);
    if (added.op == "Cast") added.attributes.set({"to", result});
    added.name = graph_->unique_name(fault_);
    Value& output = added.add_output(added.name);
    output.type.dtype = result;
    return &output;
  }

  Value* constant(Tensor elements) { return &graph_->add_constant(graph_->unique_name(fault_), std::move(elements)); }
  Value* number(int value) { return constant(Tensor::scalar(DType::int64, value)); }
  Value* size(Value* x, int axis) { return add("Gather", {add("Shape", {x}), number(axis)}); }

  /// The operand passes through a Gather that is out of range wherever `is_bad` holds.
  void refuse(size_t slot, Value* is_bad, DType dtype) {
    Value* zeros = add("Gather", {constant(Tensor::vector(Ints{0})), add("Cast", {is_bad})});
    Value* same = add("Cast", {add("Add", {add("Cast", {node_->input(slot)}), zeros})}, dtype);
    same->type.shape = node_->input(slot)->type.shape;
    node_->set_input(slot, same);
  }

 private:
  Node* node_;
  Graph* graph_;
  std::string fault_;
};

Value* variable_divisor(const Node& node) {
  return node.is_any("Div Mod") && node.input(1) && !node.input(1)->constant() ? node.input(1) : nullptr;
}

void infer_divisor_types(const Model& model) {
  std::unordered_map<std::string, Value*> untyped;
  for (const Node* node : model.graph->all_nodes()) {
    Value* divisor = variable_divisor(*node);
    if (divisor && divisor->dtype() == DType::undefined) untyped.emplace(divisor->name, divisor);
  }
  const std::optional<Survey> survey = untyped.empty() ? std::nullopt : Survey::of(model);
  if (!survey) return;
  for (const Node* node : survey->lifted().graph->all_nodes()) {
    const Value* divisor = variable_divisor(*node);
    if (divisor && untyped.contains(divisor->name)) untyped[divisor->name]->type.dtype = divisor->dtype();
  }
}

void guard_division(Node& node) {
  Value* divisor = variable_divisor(node);
  if (!divisor || !is_integer(divisor->dtype())) return;
  Guard guard(node, "division by zero");
  guard.refuse(1, guard.add("Not", {guard.add("Cast", {divisor}, DType::boolean)}, DType::boolean), divisor->dtype());
}

/// Each sequence's last position must lie among the keys, and not before its new tokens unless they are a padded
/// prompt.
void guard_sequence_lengths(Node& node) {
  if (node.op != "com.microsoft:GroupQueryAttention" || !node.input(0) || !node.input(5) || !node.input(6)) return;
  Guard guard(node, "impossible sequence length");
  const auto less = [&](Value* a, Value* b) { return guard.add("Less", {a, b}, DType::boolean); };
  const auto either = [&](Value* a, Value* b) { return guard.add("Or", {a, b}, DType::boolean); };
  Value* length = guard.add("Add", {guard.add("Cast", {node.input(5)}), guard.number(1)});
  Value* total = guard.add("Cast", {node.input(6)});
  Value* tokens = guard.size(node.input(0), 1);
  Value* keys = node.input(3) ? guard.add("Add", {guard.size(node.input(3), 2), tokens}) : tokens;
  Value* has_past = less(tokens, total);
  Value* too_short =
      either(less(length, guard.number(1)), guard.add("And", {has_past, less(length, tokens)}, DType::boolean));
  Value* too_long = either(less(total, length), less(keys, length));
  guard.refuse(5, either(either(too_short, too_long), less(total, tokens)), DType::int32);
}

}  // namespace

void add_guards(const Model& model) {
  infer_divisor_types(model);
  for (Node* node : model.graph->all_nodes()) {
    guard_division(*node);
    guard_sequence_lengths(*node);
  }
}

}  // namespace onnxfit::verification
