#include "partition/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "partition/node_table.hpp"
#include "partition/stages.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

Value& add_view(Value& x, const Ints& dims, const std::string& name, Node& reader) {
  Graph& graph = reader.graph();
  Value& shape = graph.add_constant(graph.unique_name(name + "_shape"), Tensor::vector(dims));
  Node& node = graph.add_node("Reshape", {&x, &shape}, &reader);
  node.name = graph.unique_name(name + "_Reshape");
  node.origin.nodes = reader.origin.nodes;
  Value& view = node.add_output(graph.unique_name(name));
  view.type = {.dtype = x.dtype(), .shape = Shape(dims.begin(), dims.end())};
  view.range = x.range;
  return view;
}

/// Each stage's slot has a host slot before it, which is the previous stage's own if that is the host's.
struct Slots {
  std::vector<Place> places;
  std::unordered_map<const Node*, int> of_node;

  int open(Place place) {
    if (place == Place::device && (places.empty() || places.back() != Place::host)) places.push_back(Place::host);
    places.push_back(place);
    return static_cast<int>(places.size()) - 1;
  }
};

}  // namespace

void reshape_device_inputs(Model& model, const Target& target, Partition& partition) {
  const std::vector<int>& denied = target.profile().partition.denied_input_ranks;
  if (denied.empty() || !target.host_fallback()) return;
  const auto is_denied = [&](const Ints& dims) { return std::ranges::count(denied, std::ssize(dims)) > 0; };
  Slots slots;
  Strings names;
  for (const Stage& stage : partition.stages) {
    const int slot = slots.open(stage.place);
    for (const Node* node : stage.nodes) slots.of_node[node] = slot;
    for (Value* input : stage.place == Place::device ? stage.inputs : std::vector<Value*>()) {
      const std::optional<Ints> dims = input->dims();
      std::vector<Use> uses(input->uses().begin(), input->uses().end());
      std::erase_if(uses, [&](const Use& use) {
        const auto found = slots.of_node.find(enclosing_node(*use.node, *model.graph));
        return found == slots.of_node.end() || found->second != slot;
      });
      if (!dims || !is_denied(*dims) || uses.empty()) continue;
      Ints padded = *dims;
      while (is_denied(padded)) padded.insert(padded.begin(), 1);
      Node& reader = *enclosing_node(*uses.front().node, *model.graph);
      Value& outside = add_view(*input, padded, fmt::format("{}_{}d", input->name, padded.size()), reader);
      Value& inside = add_view(outside, *dims, input->name + "_inside", reader);
      for (const Use& use : uses) use.node->set_input(use.slot, &inside);
      outside.producer()->on_host = true;
      slots.of_node[outside.producer()] = slot - 1;
      slots.of_node[inside.producer()] = slot;
      names.push_back(input->name);
    }
  }
  if (names.empty()) return;

  model.graph->sort();
  const NodeTable table(*model.graph);
  std::vector<int> stage_of;
  for (int i = 0; i < table.size(); ++i) {
    const auto found = slots.of_node.find(&table.node(i));
    const bool is_copied = found == slots.of_node.end() || (table.is_fixed(i) && !table.gives_output(i));
    stage_of.push_back(is_copied ? NodeTable::none : found->second);
  }
  partition.stages = assemble_stages(table, stage_of, slots.places);
  partition.notes.push_back(fmt::format(
      "The host adds a leading axis to {}, since the target takes no input of that rank.", quoted_list(names)));
}

}  // namespace onnxfit
