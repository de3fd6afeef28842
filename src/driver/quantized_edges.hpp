#pragma once

#include "driver/fitting.hpp"

namespace onnxfit {

/// For a target without `quantized_edges`: codes cross a device stage's edge dequantized. The other side quantizes them
/// again, which restores them exactly.
void dequantize_edges(Fitting& fitting);

}  // namespace onnxfit
