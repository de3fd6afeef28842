#pragma once

#include <map>
#include <span>
#include <string>

#include "io/arrays.hpp"
#include "partition/boundary.hpp"

// Each feed holds all inputs for one run of a canonical model. Failures of the runtime throw `Error`.
namespace onnxfit {

/// Measures the named float tensors of the main graph over all feeds. Other names are skipped.
Measurements measure_tensors(const CanonicalModel& model, const Strings& names, std::span<const NamedTensors> feeds);

/// `PartitionOptions::observed_ranges`: the ranges of the tensors that decide where a quantizing
/// target's cut goes. Runs nothing if there are none.
std::map<std::string, Range> observe_ranges(const CanonicalModel& model, std::span<const NamedTensors> feeds);

}  // namespace onnxfit
