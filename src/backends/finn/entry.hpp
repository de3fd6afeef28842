#pragma once

#include <optional>

#include "backends/finn/quantizer.hpp"
#include "backends/finn/signal.hpp"

// Where the host's tensors become streams.
namespace onnxfit::finn {

/// The result of a quantizer whose input is on the host. It stays there, as float thresholds that
/// also take in the scaling before it. Nothing if its codes are unbounded or vary by pixel.
std::optional<Signal> enter_quantized(Circuit& circuit, const Node& node, const Quantizer& quantizer);

/// A model's input, if its element type or its `finn_datatype` says that it holds small integers.
std::optional<Signal> enter_integers(Circuit& circuit, const Value& input);

}  // namespace onnxfit::finn
