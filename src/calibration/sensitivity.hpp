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
///
/// Each run adds every source's own rounding errors to the float model, each with a random sign. The outputs then move
/// by the signed sum of each source's effect. Effects are nearly orthogonal, so the inner product of two runs is the
/// sum of their squares, each times the product of its two signs. n runs give n(n+1)/2 such equations.
std::vector<NoiseSource> measure_sensitivity(const CanonicalModel& model, const Sites& sites, const Strings& watched,
                                             Feeds feeds);

}  // namespace onnxfit::calibration
