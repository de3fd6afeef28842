#pragma once

#include <optional>
#include <string_view>

#include "backends/finn/circuit.hpp"

namespace onnxfit::finn {

/// What stays in place when an image grows.
enum class Alignment : uint8_t { centres, first_pixel, corners };
/// From Resize's `coordinate_transformation_mode`, for whole factors.
std::optional<Alignment> alignment_of(std::string_view mode);

struct Interpolated {
  Stream* stream = nullptr;
  /// The stream is this many times the result, which makes it whole.
  double gain = 1;
};

/// Bilinear upsampling by whole factors. The edge pixels continue beyond the image.
Interpolated interpolate(Circuit& circuit, Stream* source, const Ints& factors, Alignment alignment);

}  // namespace onnxfit::finn
