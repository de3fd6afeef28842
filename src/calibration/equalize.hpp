#pragma once

#include <string_view>

#include "calibration/observe.hpp"
#include "calibration/sites.hpp"

namespace onnxfit::calibration {

inline constexpr std::string_view equalization_rule = "equalize-channels";

/// Evens out the channels of tensors between layers: the layers or norms that give a channel divide it by a factor,
/// and the layers that read it multiply their weights by the same. This is cross-layer equalization and SmoothQuant in
/// one, and changes no result in real arithmetic. Where the target mixes widths, a new Mul may
/// also undo the factors before a norm. Only `nodes` change. Returns how many sets of factors it applied.
size_t equalize_channels(CanonicalModel& model, const NodeSet& nodes, const QuantizationScheme& scheme, int bits,
                         Feeds feeds);

}  // namespace onnxfit::calibration
