#pragma once

#include <vector>

#include "io/arrays.hpp"
#include "ir/graph.hpp"

namespace onnxfit {

/// The user's arrays as feeds for a graph, one for each run. An array may stack several samples
/// along an extra leading axis, or along a batch axis that the graph fixes. Types are converted
/// if that loses nothing but precision. The name "" means the only input.
/// Throws `Error` for an array that suits no input.
std::vector<NamedTensors> split_samples(const Graph& graph, const NamedTensors& arrays);

}  // namespace onnxfit
