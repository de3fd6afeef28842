#include "rewrite/separate.hpp"

#include <algorithm>
#include <utility>

#include "ir/graph.hpp"
#include "ops/insert.hpp"
#include "ops/traits.hpp"
#include "rewrite/quantized_groups.hpp"

namespace onnxfit {
namespace {

/// A nameless equal of `operand` for `reader` alone, or null if it needs or can have none.
Value* stand_in_for(Value& operand, Node& reader) {
  Graph& graph = reader.graph();
  if (operand.constant()) return operand.uses().size() > 1 ? &graph.add_constant({}, *operand.constant()) : nullptr;
  const std::optional<Ints> dims = operand.dims();
  if (!operand.rank() || (dims && std::ranges::count(*dims, 0) > 0)) return nullptr;
  // ONNX Runtime would quantize a view of dequantized data, so the profile must judge it that way.
  const Node* source = producing_dequantize(&operand);
  if (source && (!can_repeat(source) || source->constant_input(0))) return nullptr;
  Value& view = add_reshape(graph, operand, dims.value_or(Ints(*operand.rank(), 0)), {}, &reader);
  static_cast<Facts&>(view) = operand;
  return source ? &quantize_again(view, *source, &reader) : &view;
}

/// The nodes from a stand-in back to its operand.
std::vector<Node*> nodes_between(const Value* stand_in, const Value* operand) {
  std::vector<Node*> nodes;
  for (; stand_in != operand && stand_in->producer(); stand_in = nodes.back()->input(0))
    nodes.push_back(stand_in->producer());
  return nodes;
}

/// A node that reads stand-ins until `restore` puts its operands back.
class Trial {
 public:
  explicit Trial(Node& node) : node_(&node), operands_(node.inputs()) {
    for (size_t slot = 0; slot < operands_.size(); ++slot) {
      if (Value* stand_in = operands_[slot] ? stand_in_for(*operands_[slot], node) : nullptr) {
        node.set_input(slot, stand_in);
        slots_.push_back(slot);
      }
    }
  }

  /// Puts back each operand that the node is legal with, and tells whether it is legal in the end.
  bool minimize(const Target& target, int opset) {
    const auto is_legal = [&](const Node* node) { return target.check(*node, opset).legal(); };
    if (slots_.empty() || !is_legal(node_)) return false;
    std::erase_if(slots_, [&](size_t slot) {
      Value* stand_in = node_->input(slot);
      node_->set_input(slot, operands_[slot]);
      const bool needless = is_legal(node_);
      node_->set_input(slot, stand_in);
      if (needless) put_back(slot);
      return needless;
    });
    return std::ranges::all_of(slots_, [&](size_t slot) {
      return std::ranges::all_of(nodes_between(node_->input(slot), operands_[slot]), is_legal);
    });
  }

  void restore() {
    for (const size_t slot : std::exchange(slots_, {})) put_back(slot);
  }

  void keep() {
    Graph& graph = node_->graph();
    for (const size_t slot : slots_) {
      const std::string name = operands_[slot]->name + "_apart";
      if (node_->constant_input(slot)) node_->input(slot)->name = graph.unique_name(name);
      for (Node* added : nodes_between(node_->input(slot), operands_[slot])) {
        added->output()->name = graph.unique_name(name);
        added->name = graph.unique_name(added->output()->name + "_" + added->op.name());
        if (is_view(*added)) added->input(1)->name = graph.unique_name(added->output()->name + "_shape");
        added->origin = node_->origin;
        added->origin.merge({.rules = {separation_name}});
      }
    }
    node_->origin.merge({.rules = {separation_name}});
  }

 private:
  void put_back(size_t slot) {
    const std::vector<Node*> added = nodes_between(node_->input(slot), operands_[slot]);
    node_->set_input(slot, operands_[slot]);
    for (Node* node : added) node_->graph().erase(*node);
  }

  Node* node_;
  std::vector<Value*> operands_;
  std::vector<size_t> slots_;
};

}  // namespace

bool is_separable(const Node& node, const Legality& legality, const Target& target, int opset) {
  if (legality.cause != Legality::Cause::differs) return false;
  Trial trial(const_cast<Node&>(node));
  const bool fixed = trial.minimize(target, opset);
  trial.restore();
  return fixed;
}

bool separate(Node& node, const Target& target, int opset) {
  if (target.check(node, opset).cause != Legality::Cause::differs) return false;
  Trial trial(node);
  const bool fixed = trial.minimize(target, opset);
  fixed ? trial.keep() : trial.restore();
  return fixed;
}

}  // namespace onnxfit
