#include "driver/quantized_edges.hpp"

#include <algorithm>
#include <functional>
#include <ranges>

#include "ops/traits.hpp"
#include "partition/stage_map.hpp"

namespace onnxfit {
namespace {

class Rewirer {
 public:
  Rewirer(Graph& graph, StageMap& map) : graph_(&graph), map_(&map) {}

  /// Each returns whether it had to replace these codes of a device stage.
  bool give(Value& codes, int slot) {
    const std::vector<Node*> readers = dequantizers(codes);
    if (readers.empty()) return false;
    const Node& quantize = *codes.producer();
    // What needs no work of the device need not pass through it, and no stage should give the same tensor twice.
    Value* reals = quantize.input(0)->is_input() ? quantize.input(0) : nullptr;
    for (Node* reader : readers) {
      const bool is_inverse =
          std::ranges::equal(reader->inputs() | std::views::drop(1), quantize.inputs() | std::views::drop(1));
      const bool is_given = reader->output()->is_output() && map_->slots_of(*reader).contains(slot);
      if (!reals && is_inverse && is_given && reader->input(1)->scalar()) reals = reader->output();
    }
    if (!reals) reals = &dequantized(codes, *readers.front(), slot);
    redirect(codes, copy(quantize, *reals, {slot + 1}), [&](int other) { return other > slot; });
    return true;
  }

  bool take(Value& codes, int slot) {
    const std::vector<Node*> readers = dequantizers(codes);
    if (readers.empty()) return false;
    Value& again = copy(*codes.producer(), dequantized(codes, *readers.front(), slot - 1), {slot});
    redirect(codes, again, [&](int other) { return other == slot; });
    return true;
  }

 private:
  /// None unless a QuantizeLinear made the codes for the model's own use.
  static std::vector<Node*> dequantizers(const Value& codes) {
    std::vector<Node*> nodes;
    if (!has(codes.producer(), Trait::quantize) || codes.is_output()) return nodes;
    for (const auto& [node, slot] : codes.uses()) {
      if (slot == 0 && has(node, Trait::dequantize)) nodes.push_back(node);
    }
    return nodes;
  }

  /// With the scale that made the codes, which need not be that of `like`.
  Value& dequantized(Value& codes, const Node& like, int slot) {
    const Node& quantize = *codes.producer();
    Value& reals = copy(like, codes, {slot});
    std::vector<Value*> operands = quantize.inputs();
    operands[0] = &codes;
    reals.producer()->set_inputs(std::move(operands));
    reals.producer()->attributes = {{"axis", quantize.int_attr("axis", 1)}};
    if (const int64_t size = quantize.int_attr("block_size", 0)) reals.producer()->attributes.set({"block_size", size});
    reals.range = {};
    return reals;
  }

  /// The same quantizer on other data.
  Value& copy(const Node& like, Value& data, std::set<int> slots) {
    Node& node = graph_->add_node(like.op, like.inputs());
    node.set_input(0, &data);
    node.name = graph_->unique_name(like.name + "_edge");
    node.attributes = like.attributes;
    node.origin = like.origin;
    map_->add(node, std::move(slots));
    Value& result = node.add_output(graph_->unique_name(like.output()->name + "_edge"));
    static_cast<Facts&>(result) = *like.output();
    return result;
  }

  /// For the readers in some stages. One of which other stages have a copy too is split in two.
  void redirect(Value& from, Value& to, const std::function<bool(int)>& is_moved) {
    for (const Use& use : std::vector(from.uses().begin(), from.uses().end())) {
      std::set<int> moved = map_->slots_of(*use.node);
      if (std::erase_if(moved, std::not_fn(is_moved)) == 0) {
        if (!use.node->is_return()) use.node->set_input(use.slot, &to);
      } else if (!moved.empty()) {
        std::erase_if(map_->slots_of(*use.node), is_moved);
        redirect(*use.node->output(), copy(*use.node, to, std::move(moved)), is_moved);
      }
    }
  }

  Graph* graph_;
  StageMap* map_;
};

}  // namespace

void dequantize_edges(Fitting& fitting) {
  std::vector<Stage>& stages = fitting.partition.stages;
  for (const bool gives : {true, false}) {
    if (stages.size() < 2) return;
    StageMap map(*fitting.model.graph, stages);
    Rewirer rewirer(*fitting.model.graph, map);
    bool changed = false;
    for (int i = gives ? 0 : 1; i < std::ssize(stages) - (gives ? 1 : 0); ++i) {
      if (stages[i].place != Place::device) continue;
      const int slot = map.slot_of_stage(i);
      for (Value* codes : gives ? stages[i].outputs : stages[i].inputs)
        changed |= gives ? rewirer.give(*codes, slot) : rewirer.take(*codes, slot);
    }
    if (changed) stages = map.stages();
  }
}

}  // namespace onnxfit
