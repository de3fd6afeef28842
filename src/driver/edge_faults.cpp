#include "driver/edge_faults.hpp"

#include <fmt/format.h>

#include "backends/backend.hpp"
#include "base/text.hpp"
#include "partition/edges.hpp"
#include "target/profile.hpp"

namespace onnxfit {

std::string edge_fault(const Graph& graph, const Value& value, const Target& target) {
  const PartitionRules& rules = target.profile().partition;
  if (!rules.may_cross(value.dtype())) return "has a type that cannot enter or leave the device";
  if (value.constant() && !rules.constant_outputs) return "is a constant, which the device cannot give as an output";
  const auto output_fault = backend_for(target).output_fault;
  return output_fault && value.is_output() && !value.producer() ? output_fault(graph, value) : "";
}

std::vector<Obstacle> edge_obstacles(const CanonicalModel& model, const Target& target) {
  std::vector<Obstacle> obstacles;
  const auto examine = [&](const Value& value) {
    std::string fault = edge_fault(*model.graph, value, target);
    const Ints dims = value.dims().value_or(Ints());
    if (value.is_input() && padded_dims(dims, model.graph->is_quantized, target) != padded_dims(dims, false, target))
      fault = "has too few dimensions for the input of a quantized model";
    if (fault.empty()) return;
    obstacles.push_back({.nodes = value.producer() ? model.source_names(*value.producer()) : Strings(),
                         .need = fmt::format("{} ({}) {}", in_quotes(value.name), value.type.text(), fault)});
  };
  for (const Value* input : model.graph->inputs()) {
    if (!input->uses().empty() && !input->is_output()) examine(*input);
  }
  for (const Value* output : model.graph->outputs()) examine(*output);
  return obstacles;
}

}  // namespace onnxfit
