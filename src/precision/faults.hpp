#pragma once

#include <string>
#include <vector>

#include "precision/simulation.hpp"

namespace onnxfit::float16 {

/// A tensor that float16 cannot hold.
struct Fault {
  /// What float16 needs, in words that like faults share.
  std::string need;
  /// The tensor and its range.
  std::string found;
  /// Those that compute or read it in float16.
  std::vector<const Node*> nodes;
};

/// In graph order: overflow, underflow to nothing and inexact integers, in the measured tensors, in constants, and
/// where the graph bounds an integer.
std::vector<Fault> range_faults(const Graph& graph, const NodeSet& nodes, const Ranges& ranges);

/// For a device whose Exp wraps around: those of `nodes` whose measured operand comes near that.
std::vector<Fault> exp_faults(const Graph& graph, const NodeSet& nodes, const Ranges& ranges);

/// The first of `nodes` that gives NaN or infinity only in float16. Runs the model.
std::vector<Fault> nan_faults(const CanonicalModel& model, const NodeSet& nodes, std::span<const NamedTensors> feeds,
                              const Ranges& ranges);

}  // namespace onnxfit::float16
