#pragma once

#include <span>
#include <string>

#include "report/report.hpp"
#include "report/style.hpp"
#include "rewrite/rule.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// One screen on one model and target. For `fit` and `cut`, what was written, or why nothing was.
std::string report_text(const Report& report, const Style& style);
/// One table for each model, with a row for each target.
std::string overview_text(std::span<const Report> reports, const Style& style);
std::string verification_text(const Verification& verification, const Style& style);
std::string confirmation_text(const Confirmation& confirmation, const Style& style);
std::string probe_text(const ProbeReport& probe, const Style& style);
std::string run_text(const RunReport& run, const Style& style);

// Lists of what onnxfit knows: targets and rules.

std::string targets_text(std::span<const Target> targets, const Style& style);
std::string target_text(const Target& target, const Style& style);

std::string_view kind_name(Rule::Kind kind);
std::string rules_text(const Rules& rules, const Style& style);
/// docs/rules.md.
std::string rules_markdown(const Rules& rules);

}  // namespace onnxfit
