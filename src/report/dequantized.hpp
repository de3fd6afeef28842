#pragma once

#include <string>

#include "report/report.hpp"
#include "report/style.hpp"

// How a verdict says that quantized work became float.
namespace onnxfit {

/// What became float, and what that does to the file's size.
std::string dequantized_summary(const QuantizationLoss& loss);

/// The lines under the table of verdicts, and the words after a verdict in an overview. Empty if nothing was lost.
std::string dequantized_text(const Report& report, const Style& style);
std::string dequantized_mark(const Report& report, const Style& style);

}  // namespace onnxfit
