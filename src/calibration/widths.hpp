#pragma once

#include "calibration/sensitivity.hpp"

namespace onnxfit::calibration {

/// Adds to `sites.wide` the operators around the most sensitive tensors, while at most a tenth of the quantizers are
/// 16-bit. Removes the sources whose errors that ends.
void widen_sensitive_tensors(Sites& sites, std::vector<NoiseSource>& sources);

}  // namespace onnxfit::calibration
