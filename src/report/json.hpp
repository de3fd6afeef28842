#pragma once

#include <span>
#include <string>

#include "report/report.hpp"
#include "rewrite/rule.hpp"

// The fields are promised in docs/commands.md. Each text ends with a newline.
namespace onnxfit {

std::string report_json(const Report& report);
/// The same on one line, with all text `printable`.
std::string printable_report_json(const Report& report);
/// What `check` prints, however many models and targets it had.
std::string checks_json(std::span<const Report> reports);
std::string verification_json(const Verification& verification);
std::string run_json(const RunReport& run);
std::string probe_json(const ProbeReport& probe);
std::string targets_json(std::span<const Target> targets);
std::string rules_json(const Rules& rules);

}  // namespace onnxfit
