#pragma once

#include <vector>

#include "backends/finn/streamline.hpp"

namespace onnxfit::finn {

/// Folds signs into weights and offsets into thresholds, and gives the streams the forms and the datatypes
/// that FINN converts rightly. Returns the streams that the exits need, each after its sources.
std::vector<Stream*> tidy(Design& design);

}  // namespace onnxfit::finn
