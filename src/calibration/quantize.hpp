#pragma once

#include "calibration/masks.hpp"
#include "calibration/results.hpp"
#include "calibration/sites.hpp"

namespace onnxfit::calibration {

/// Turns `nodes` of a float model's main graph into QDQ groups, as far as the scheme has them. `bits` is the width of
/// activations. `summary` gets the estimated error of the `watched` tensors, and the layers that add most to it.
void quantize(CanonicalModel& model, const NodeSet& nodes, const QuantizationScheme& scheme, int bits,
              const MaskPaths& masks, const Strings& watched, Feeds feeds, Quantization& summary);

}  // namespace onnxfit::calibration
