#pragma once

#include <optional>
#include <string>

#include "io/arrays.hpp"
#include "ir/graph.hpp"

// Inputs whose `finn_datatype` promises integers. A streamlined model is right only for those.
namespace onnxfit {

struct InputDatatype {
  std::string name;
  Range range;

  /// It holds -1 and 1, and not 0.
  [[nodiscard]] bool is_bipolar() const { return name == "BIPOLAR"; }
};

/// Nothing unless it is an integer type whose values float32 holds.
std::optional<InputDatatype> input_datatype(const Value& input);

/// Throws `Error` if a sample has values that its input's datatype does not hold.
void check_typed_inputs(const Graph& graph, const NamedTensors& sample);

}  // namespace onnxfit
