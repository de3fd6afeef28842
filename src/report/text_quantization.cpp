#include "report/text_quantization.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/text_parts.hpp"

namespace onnxfit {

std::string quantization_text(const std::optional<Quantization>& summary, const Style& style) {
  if (!summary) return "";
  const bool is_mixed = summary->wide_quantizers > 0 && summary->wide_quantizers < summary->quantizers;
  const std::string what =
      summary->forecast
          ? "the stages stay in float for the target's own quantizer, whose errors will differ from this simulation"
          : count_of(summary->quantizers, "quantizer") +
                (is_mixed ? fmt::format(", {} of them 16-bit", summary->wide_quantizers) : "");
  std::string text = wrapped(
      style.bold(fmt::format("{} {}: ", summary->forecast ? "Forecast for" : "Quantized to", summary->precision)),
      fmt::format("{}. Calibrated on {}, with {} kept aside.", what, count_of(summary->calibration_samples, "sample"),
                  summary->test_samples));
  std::vector<Strings> rows;
  for (const OutputError& output : summary->outputs) {
    const std::string remark = !output.fault.empty() ? style.bad("broken")
                               : output.judged       ? ""
                                                     : "not judged: it depends on a ranking, or is no float";
    rows.push_back({printable(output.name), output.error ? fmt::format("{:.2g}", *output.error) : "-", remark});
  }
  if (!rows.empty()) text += table_text({"output", "relative error", ""}, rows, style, "lrl");
  rows.clear();
  for (const LayerCost& layer : summary->layers)
    rows.push_back(
        {printable(layer.name), printable(layer.op), layer.cause, fmt::format("{:.0f}%", 100 * layer.share)});
  if (!rows.empty()) text += table_text({"costliest layers", "", "by its", "estimated share"}, rows, style, "lllr");
  if (!summary->calibration_sets.empty())
    text += wrapped("  Calibration data for the compiler: ", short_list(summary->calibration_sets, 6));
  return text;
}

}  // namespace onnxfit
