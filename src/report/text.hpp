#pragma once

#include <span>
#include <string>

#include "report/report.hpp"
#include "report/style.hpp"

namespace onnxfit {

/// One screen on one model and target. For `fit` and `cut`, what was written, or why nothing was.
std::string report_text(const Report& report, const Style& style);
/// One table for each model, with a row for each target.
std::string overview_text(std::span<const Report> reports, const Style& style);
std::string verification_text(const Verification& verification, const Style& style);
std::string confirmation_text(const Confirmation& confirmation, const Style& style);
std::string probe_text(const ProbeReport& probe, const Style& style);
std::string run_text(const RunReport& run, const Style& style);

}  // namespace onnxfit
