#pragma once

#include <string>
#include <vector>

#include "ir/value.hpp"

namespace onnxfit {

/// How pixels from 0 to 255 become an input: (pixel - mean) / scale.
struct ImageOptions {
  /// "stretch", "crop" or "letterbox". Empty if images must have the input's size.
  std::string resize;
  /// Each has one number, or one for each channel in the input's order. A float input needs a scale.
  std::vector<double> mean;
  std::vector<double> scale;
  bool bgr = false;
};

/// By its name: JPEG or PNG.
bool is_image_file(const std::string& path);

/// An image as a batch of one, for an input of this type: grey or in colour, with channels first or last.
/// A size that the type leaves open is the image's own. Throws `Error`.
Tensor read_image(const std::string& path, const Type& input, const ImageOptions& options);

}  // namespace onnxfit
