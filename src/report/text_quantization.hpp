#pragma once

#include "calibration/results.hpp"
#include "report/style.hpp"

namespace onnxfit {

/// Empty for a model that was not quantized.
std::string quantization_text(const std::optional<Quantization>& summary, const Style& style);

}  // namespace onnxfit
