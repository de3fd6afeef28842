#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "io/arrays.hpp"
#include "partition/partition.hpp"
#include "precision/result.hpp"
#include "rules/float16/repairs.hpp"

// Runs of a canonical model on ONNX Runtime. Each feed holds all inputs for one run. Failures throw `Error`.
namespace onnxfit::float16 {

/// The nodes of the device stages that compute float32 tensors in float16.
NodeSet float16_nodes(const Partition& partition);

struct Observation {
  /// The model's outputs, for each feed.
  std::vector<NamedTensors> outputs;
  /// Of the float32 tensors of the main graph, if they were asked for. NaN is left out.
  Ranges ranges;
  /// Those of them that held NaN.
  std::unordered_set<std::string> with_nan;
  /// Evenly spaced elements of evenly spaced tensors, from the first feeds.
  std::unordered_map<std::string, std::vector<double>> excerpts;
};

enum class Detail : uint8_t { outputs, ranges, nan };

/// Runs the model with the operands and results of `rounded` rounded to float16. The sums inside a node are not.
Observation observe(const CanonicalModel& model, const NodeSet& rounded, std::span<const NamedTensors> feeds,
                    Detail detail);

/// The largest relative L2 error of a float output. Infinite if the two differ in a NaN, or in an infinity.
double output_error(std::span<const NamedTensors> exact, std::span<const NamedTensors> rounded);

/// What rounding `nodes` does. `exact` is the run without rounding, with its ranges.
Float16Result simulate(const CanonicalModel& model, const NodeSet& nodes, std::span<const NamedTensors> feeds,
                       const Observation& exact);

}  // namespace onnxfit::float16
