#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/arrays.hpp"
#include "ops/inserter.hpp"

// Adds taps, noise or rounding to a copy of a model, canonical or as written, to observe what it computes.
namespace onnxfit {

/// Where a graph is opened up.
struct Taps {
  /// Inner tensors that are returned with the outputs.
  Strings watched;
  /// These are returned too, but their readers get a new input instead, so that an error cannot travel past them.
  NamedTensors forced;
  /// Drops what the watched tensors do not need.
  bool nothing_else = false;
};

/// Noise or rounding around nodes, in bodies too. Each part is optional, and may return the value that it was given.
struct Disturbance {
  /// The nodes that are disturbed, by default all. It is asked once, before anything is added around the node.
  std::function<bool(const Node&)> applies;
  /// What one node reads in place of an operand.
  std::function<Value&(const Inserter&, const Use&)> operand;
  /// What all readers get in place of a result. It takes over the result's name, so a tap sees it.
  std::function<Value&(const Inserter&, Value&)> result;
};

void instrument(Graph& graph, const Taps& taps, const Disturbance& disturbance = {});

/// Makes a summary of a value of the main graph one more output, and returns its name.
std::string add_summary(Value& value, Summary kind);

/// The input that feeds the readers of a forced tensor.
std::string forced_input_name(const std::string& tensor);

/// The results of a graph's nodes, in order, and those inside its Ifs that are float32 and have a name of their own.
/// One in a branch that is not taken comes back empty.
std::vector<Value*> tappable_values(const Graph& graph);

}  // namespace onnxfit
