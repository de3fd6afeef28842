#include "partition/edges.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "ir/copy.hpp"
#include "ops/insert.hpp"
#include "ops/traits.hpp"
#include "partition/stage_map.hpp"
#include "rewrite/separate.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

bool ignores_shape(const Use& use) {
  const Tensor* sizes = is_reshape(*use.node) ? use.node->constant_input(1) : nullptr;
  return sizes && std::ranges::count(sizes->ints(), 0) == 0;
}

enum class AsFirst : uint8_t { runs, needs_view, differs };

/// How a node fares when it reads a stage's inputs directly.
AsFirst as_first(const Node& node, const Target& target, int opset) {
  if (!node.bodies().empty()) return AsFirst::runs;
  Graph alone;
  Copier copier(alone);
  const Node& copy = copier.copy(node);
  const Legality legality = target.check(copy, opset);
  if (legality.cause != Legality::Cause::differs) return AsFirst::runs;
  return is_separable(copy, legality, target, opset) ? AsFirst::needs_view : AsFirst::differs;
}

/// Whether the device runs the Reshape that gives a stage's input back its shape.
bool takes_view(const Value& input, const Ints& dims, const Target& target, int opset) {
  Graph graph;
  Value& padded = graph.add_input("x", {input.dtype(), to_shape(padded_dims(dims, false, target))});
  return target.check(*add_reshape(graph, padded, dims, "y").producer(), opset).cause != Legality::Cause::op;
}

class Edges {
 public:
  Edges(Graph& graph, const Target& target, int opset, const Partition& partition)
      : graph_(graph), target_(target), opset_(opset), map_(graph, partition.stages) {}

  void adapt(Partition& partition, const std::function<bool(const Value&)>& device_gives) {
    for (size_t i = 0; i < partition.stages.size(); ++i) {
      const Stage& stage = partition.stages[i];
      if (stage.place != Place::device) continue;
      const bool is_quantized =
          std::ranges::any_of(stage.nodes, [](const Node* node) { return has(node, Trait::quantize); });
      for (Value* input : stage.inputs) adapt_input(*input, map_.slot_of_stage(i), is_quantized);
    }
    if (partition.stages.size() == 1) give_constants_from_host(device_gives);
    if (!changed_) return;
    partition.stages = map_.stages();
    if (padded_.empty()) return;
    partition.notes.push_back(fmt::format(
        "The host adds a leading axis to {}, since the target takes no input of that rank.", quoted_list(padded_)));
  }

 private:
  Value& place(Value& added, int slot) {
    Node& node = *added.producer();
    node.name = graph_.unique_name(fmt::format("{}_{}", added.name, node.op));
    map_.add(node, {slot});
    changed_ = true;
    return added;
  }

  Value& add_view(Value& x, const Ints& dims, const std::string& name, int slot, const Node& reader) {
    Value& view = place(add_reshape(graph_, x, dims, graph_.unique_name(name)), slot);
    view.producer()->origin.nodes = reader.origin.nodes;
    return view;
  }

  void adapt_input(Value& input, int slot, bool is_quantized) {
    const std::optional<Ints> dims = input.dims();
    std::vector<Use> uses;
    std::ranges::copy_if(input.uses(), std::back_inserter(uses),
                         [&](const Use& use) { return map_.slots_of(*use.node).contains(slot); });
    const auto is_copied = [&](const Use& use) { return map_.slots_of(*use.node).size() > 1; };
    if (!dims || uses.empty() || std::ranges::any_of(uses, is_copied)) return;
    const Node& reader = *enclosing_node(*uses.front().node, graph_);
    const Ints padded = padded_dims(*dims, is_quantized, target_);
    Value* source = &input;
    if (padded != *dims) {
      source = &add_view(input, padded, fmt::format("{}_{}d", input.name, padded.size()), slot - 1, reader);
      padded_.push_back(input.name);
    }
    const auto needs_view = [&](const Use& use) {
      return source != &input ? !ignores_shape(use)
                              : !input.is_input() && as_first(*use.node, target_, opset_) == AsFirst::needs_view;
    };
    if (std::ranges::any_of(uses, needs_view)) source = &add_view(*source, *dims, input.name + "_inside", slot, reader);
    if (source == &input) return;
    for (const Use& use : uses) use.node->set_input(use.slot, source);
  }

  void give_constants_from_host(const std::function<bool(const Value&)>& device_gives) {
    std::vector<Value*> outputs = graph_.outputs();
    for (size_t i = 0; i < outputs.size(); ++i) {
      Value* constant = outputs[i];
      if (!constant->constant() || device_gives(*constant)) continue;
      const std::string name = std::exchange(constant->name, graph_.unique_name(constant->name + "_value"));
      Value& copy = place(add_identity(graph_, *constant, name), 0);
      std::ranges::replace(outputs, constant, &copy);
    }
    graph_.set_outputs(std::move(outputs));
  }

  Graph& graph_;
  const Target& target_;
  int opset_;
  StageMap map_;
  Strings padded_;
  bool changed_ = false;
};

/// An output that is also an input keeps its name, so its host stage has no node.
void pass_inputs_through_host(Partition& partition, const std::function<bool(const Value&)>& device_gives) {
  Stage& single = partition.stages.front();
  if (single.place != Place::device) return;
  const auto is_refused = [&](const Value* value) {
    return value->is_input() && value->is_output() && !device_gives(*value);
  };
  Stage host{.place = Place::host};
  std::ranges::copy_if(single.inputs, std::back_inserter(host.inputs), is_refused);
  if (host.inputs.empty()) return;
  host.outputs = host.inputs;
  std::erase_if(single.outputs, is_refused);
  std::erase_if(single.inputs, [&](const Value* input) { return is_refused(input) && input->uses().empty(); });
  if (single.outputs.empty())
    partition.stages = {std::move(host)};
  else
    partition.stages.push_back(std::move(host));
}

/// A requirement may ask what a node's neighbours are, and a cut takes some away.
bool host_refused_in_stage(const Stage& stage, const Target& target, int opset) {
  Graph alone;
  Copier copier(alone);
  std::vector<const Node*> copies;
  for (const Node* node : stage.nodes) copies.push_back(&copier.copy(*node));
  for (const Value* output : stage.outputs) alone.add_output(copier.map(*output));
  bool changed = false;
  for (size_t i = 0; i < copies.size(); ++i) {
    checkpoint();
    if (!stage.nodes[i]->on_host && target.check(*copies[i], opset).cause == Legality::Cause::constraint)
      stage.nodes[i]->on_host = changed = true;
  }
  return changed;
}

}  // namespace

Ints padded_dims(Ints dims, bool is_quantized, const Target& target) {
  const PartitionRules& rules = target.profile().partition;
  const bool has_rows = !dims.empty() && element_count(dims) > dims.back();
  while (std::ranges::count(rules.denied_input_ranks, std::ssize(dims)) > 0 ||
         (is_quantized && has_rows && std::ssize(dims) < rules.quantized_input_rank))
    dims.insert(dims.begin(), 1);
  return dims;
}

bool host_refused_nodes(const Target& target, int opset, const Partition& partition, Strings& notes) {
  const auto refuses = [&](const Stage& stage) {
    return stage.place == Place::device && host_refused_in_stage(stage, target, opset);
  };
  // A back end adapts its stages itself.
  if (!target.profile().backend.empty()) return false;
  if (partition.stages.size() < 2 || std::ranges::count_if(partition.stages, refuses) == 0) return false;
  const std::string note = "Some nodes are on the host because the target refuses them at the edge of a stage.";
  if (std::ranges::count(notes, note) == 0) notes.push_back(note);
  return true;
}

bool host_refused_readers(CanonicalModel& model, const Target& target, int opset, const Partition& partition,
                          Strings& notes) {
  bool changed = false;
  for (const Stage& stage : partition.stages) {
    for (const Value* input : stage.place == Place::device ? stage.inputs : std::vector<Value*>()) {
      const std::optional<Ints> dims = input->dims();
      if (!dims || takes_view(*input, *dims, target, opset)) continue;
      const bool is_padded = padded_dims(*dims, false, target) != *dims;
      for (const Use& use : input->uses()) {
        Node& reader = *enclosing_node(*use.node, *model.graph);
        if (reader.on_host || std::ranges::count(stage.nodes, &reader) == 0) continue;
        if (!is_padded && (input->is_input() || as_first(*use.node, target, opset) == AsFirst::runs)) continue;
        reader.on_host = changed = true;
      }
    }
  }
  const std::string note =
      "Some nodes are on the host because they could begin a device stage only behind a Reshape, which the target "
      "lacks.";
  if (changed && std::ranges::count(notes, note) == 0) notes.push_back(note);
  return changed;
}

void adapt_stage_edges(CanonicalModel& model, const Target& target, int opset,
                       const std::function<bool(const Value&)>& device_gives, Partition& partition) {
  Edges(*model.graph, target, opset, partition).adapt(partition, device_gives);
  if (partition.stages.size() == 1) pass_inputs_through_host(partition, device_gives);
}

}  // namespace onnxfit
