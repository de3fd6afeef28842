#include "report/text_parts.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace onnxfit {
namespace {

std::string bytes_text(uint64_t bytes) { return amount_text(static_cast<double>(bytes)) + (bytes < 1000 ? " B" : "B"); }

double growth(const QuantizationLoss& loss) {
  return static_cast<double>(loss.bytes_after) / static_cast<double>(loss.bytes_before);
}

}  // namespace

std::string dequantized_summary(const QuantizationLoss& loss) {
  Strings changes;
  if (!loss.nodes.empty())
    changes.push_back("float arithmetic replaces " + count_of(loss.nodes.size(), "quantized node"));
  if (loss.float_weights) changes.emplace_back("quantized weights are stored as floats");
  return fmt::format("{}; the file goes from about {} to {} ({:.1f} times)", join(changes, ", and "),
                     bytes_text(loss.bytes_before), bytes_text(loss.bytes_after), growth(loss));
}

std::string dequantized_text(const Report& report, const Style& style) {
  if (!report.dequantized) return "";
  return wrapped("  " + style.warning("Dequantized to fit: "),
                 dequantized_summary(*report.dequantized) +
                     ". The target cannot take this quantization: the float model, or one quantized for this target, "
                     "may serve better.");
}

std::string dequantized_mark(const Report& report, const Style& style) {
  if (!report.dequantized) return "";
  return ", " + style.warning(fmt::format("dequantized ({:.1f}x the size)", growth(*report.dequantized)));
}

}  // namespace onnxfit
