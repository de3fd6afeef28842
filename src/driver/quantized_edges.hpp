#pragma once

#include "driver/fitting.hpp"

namespace onnxfit {

/// For a target without `mixed_edges`. Codes that a device stage gives and also reads, or takes for a float operator,
/// cross its edge dequantized. The other side quantizes them again, which restores them exactly.
void dequantize_mixed_edges(Fitting& fitting);

}  // namespace onnxfit
