#pragma once

#include <string_view>

#include "calibration/sites.hpp"

namespace onnxfit::calibration {

inline constexpr std::string_view quantize_rule = "quantize";

/// Makes a QDQ group of each operator. What a tensor's readers get keeps the tensor's name. `sites` is stale
/// afterwards.
void insert_quantizers(Graph& graph, const Sites& sites);

}  // namespace onnxfit::calibration
