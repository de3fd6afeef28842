#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "backends/finn/integers.hpp"
#include "formats/arrays.hpp"
#include "graph/graph.hpp"

// Inputs whose `finn_datatype` promises integers. A streamlined model is right only for those.
namespace onnxfit::finn {

struct InputDatatype {
  std::string name;
  Interval range;

  /// It holds -1 and 1, and not 0.
  [[nodiscard]] bool is_bipolar() const { return name == "BIPOLAR"; }
};

/// Nothing unless it is an integer type whose values float32 holds.
std::optional<InputDatatype> input_datatype(const Value& input);

/// Throws `Error` if a sample has values that its input's datatype does not hold.
void check_typed_inputs(const Graph& graph, const NamedTensors& sample);
/// Adds seeded values from all of its datatype for each such input that the sample lacks. Sizes must be static.
void seed_typed_inputs(const Graph& graph, uint64_t seed, NamedTensors& sample);

}  // namespace onnxfit::finn
