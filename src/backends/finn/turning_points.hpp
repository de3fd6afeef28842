#pragma once

#include "backends/finn/steps.hpp"

namespace onnxfit::finn {

/// The ascending points inside `extent` at which a chain turns between falling and rising. Bounds on
/// its slope prove that there are no others, down to what double arithmetic blurs. Throws `Refusal`.
Numbers turning_points(const Steps& steps, Range extent);

}  // namespace onnxfit::finn
