#pragma once

#include "calibration/observe.hpp"
#include "calibration/sites.hpp"

namespace onnxfit::calibration {

/// One cause of quantization error.
struct NoiseSource {
  enum class Kind : uint8_t {
    activation,
    /// A layer's, which have 8 bits at any width.
    weights,
    /// Those of another operator, which have its width.
    constants,
  };
  Kind kind = Kind::activation;
  /// An index into `Sites::activations`, or else the operator.
  size_t activation = 0;
  Node* node = nullptr;
  /// The square of the relative error that it alone gives the watched tensors, as estimated.
  double error = 0;
};

/// Estimates the errors of all sources at once, at the widths that `sites` has now.
/// Runs of the float model add their own rounding errors, many sources at a time.
std::vector<NoiseSource> measure_sensitivity(const CanonicalModel& model, const Sites& sites, const Strings& watched,
                                             Feeds feeds);

}  // namespace onnxfit::calibration
