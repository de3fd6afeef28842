#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "partition/layout.hpp"
#include "partition/plan.hpp"
#include "partition/stages.hpp"

namespace onnxfit {
namespace {

std::vector<Port> ports_of(const std::vector<Value*>& values) {
  std::vector<Port> ports;
  for (const Value* value : values) ports.push_back({value->name, value->type});
  return ports;
}

Strings without_repeats(Strings names) {
  std::unordered_set<std::string> seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
  return names;
}

/// Of the user's nodes behind a value's producer, the one that wrote this value, or else the last.
std::string end_node_of(const Model& model, const Value& value) {
  if (model.source_nodes) {
    for (const uint32_t index : value.producer()->origin.nodes) {
      const SourceNode& source = (*model.source_nodes)[index];
      if (std::ranges::count(source.outputs, value.name) > 0) return source.display_name();
    }
  }
  return model.source_names(*value.producer()).back();
}

PlanStage describe_stage(const Model& model, const Stage& stage) {
  Strings starts;
  for (const Node* node : first_nodes(stage)) starts.push_back(model.source_names(*node).front());
  Strings ends;
  for (const Value* output : stage.outputs) {
    if (output->producer() && !output->is_input()) ends.push_back(end_node_of(model, *output));
  }
  return {.place = stage.place,
          .inputs = ports_of(stage.inputs),
          .outputs = ports_of(stage.outputs),
          .start_nodes = without_repeats(std::move(starts)),
          .end_nodes = without_repeats(std::move(ends))};
}

}  // namespace

Plan make_plan(const Model& model, const Partition& partition, std::string target, Layout layout) {
  const Graph& graph = *model.graph;
  Plan plan{.target = std::move(target), .inputs = ports_of(graph.inputs()), .outputs = ports_of(graph.outputs())};
  for (const Stage& stage : partition.stages) {
    const bool whole = partition.stages.size() == 1 && stage.outputs == graph.outputs();
    PlanStage described = describe_stage(model, stage);
    described.file = whole ? plan.model : fmt::format("{}-{}.onnx", plan.stages.size(), place_name(stage.place));
    plan.stages.push_back(std::move(described));
  }
  if (layout == Layout::nhwc) choose_nhwc_ports(partition, plan);
  return plan;
}

}  // namespace onnxfit
