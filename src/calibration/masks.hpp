#pragma once

#include <string_view>
#include <unordered_map>

#include "calibration/observe.hpp"

namespace onnxfit::calibration {

inline constexpr std::string_view mask_rule = "clamp-mask";
/// Scores below this are masked.
inline constexpr double masked_score = -5000;

/// The tensors between a mask and its Softmax, each with the value that masks there.
using MaskPaths = std::unordered_map<const Value*, double>;

/// Shrinks attention masks such as -3.4e38, which would leave no codes for the scores, to what still gives a masked
/// position a weight below float32's precision. That depends on the spread of the scores on these feeds.
MaskPaths clamp_masks(CanonicalModel& model, Feeds feeds);

}  // namespace onnxfit::calibration
