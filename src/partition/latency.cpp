#include "partition/latency.hpp"

#include <fmt/format.h>

#include "ops/traits.hpp"
#include "ops/work.hpp"
#include "partition/units.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

constexpr double milliseconds_per_second = 1000;

/// A light node costs one multiply-add for each element that it writes.
double work_of(const std::vector<Node*>& nodes) {
  double work = 0;
  for (const Node* node : nodes) {
    work += multiply_adds(*node);
    if (!is_heavy(*node) && !is_view(*node) && node->output()) work += element_estimate(*node->output());
  }
  return work;
}

double seconds_for(const Stage& stage, const Costs& costs) {
  if (stage.place == Place::host) return work_of(stage.nodes) / costs.host_multiply_adds_per_second;
  double bytes = 0;
  for (const Value* input : stage.inputs) bytes += byte_estimate(*input);
  for (const Value* output : stage.outputs) bytes += byte_estimate(*output);
  return device_seconds(costs, work_of(stage.nodes), bytes);
}

std::string duration_text(double milliseconds) {
  return milliseconds < 10 ? fmt::format("{:.2g} ms", milliseconds) : fmt::format("{:.0f} ms", milliseconds);
}

}  // namespace

std::string LatencyEstimate::text() const {
  return fmt::format(
      "Estimate from the profile's round figures, not a measurement: {} with the device, {} on the host alone{}.",
      duration_text(total), duration_text(host_alone), pays() ? "" : ", so offloading will not pay");
}

std::optional<LatencyEstimate> estimate_latency(const Model& model, const Partition& partition, const Target& target) {
  const std::optional<Costs>& costs = target.profile().costs;
  if (!costs || partition.device_stage_count() == 0) return std::nullopt;
  LatencyEstimate estimate;
  estimate.host_alone = milliseconds_per_second * work_of(model.graph->nodes()) / costs->host_multiply_adds_per_second;
  for (const Stage& stage : partition.stages) {
    estimate.stages.push_back(milliseconds_per_second * seconds_for(stage, *costs));
    estimate.total += estimate.stages.back();
  }
  return estimate;
}

}  // namespace onnxfit
