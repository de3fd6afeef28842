#pragma once

#include "calibration/masks.hpp"
#include "calibration/sites.hpp"

namespace onnxfit::calibration {

DType activation_type(const QuantizationScheme& scheme, bool wide);
/// With a scale that float32 holds exactly. A range of only 0 says nothing, and gets -1 to 1.
Encoding encoding_for(const Range& range, DType type, bool symmetric);

/// A constant operand of a quantized operator, other than a bias or a layer's weights.
Encoding constant_encoding(const Sites& sites, const Use& use);

/// Adds one run's tensors to the statistics of the activations.
void record_activations(Sites& sites, const MaskPaths& masks, const NamedTensors& seen);
/// What `record_activations` reads.
Strings recorded_tensors(const Sites& sites);

/// Gives each activation its encodings at both widths. `bits` is the model's usual width.
void choose_encodings(Sites& sites, const MaskPaths& masks, int bits);

}  // namespace onnxfit::calibration
