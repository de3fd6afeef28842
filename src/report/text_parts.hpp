#pragma once

#include <string>

#include "report/report.hpp"
#include "report/style.hpp"

// Paragraphs that the text reports share. One with nothing to say is empty.
namespace onnxfit {

/// Joins the non-empty ones with blank lines.
std::string paragraphs(const Strings& parts);

/// " (min = 0)", shortened if it is long.
std::string found_text(const std::string& found, bool in_full);
/// As many of the names as fill about `room` columns, and at least one.
std::string names_text(const Strings& names, size_t room, const Style& style);

std::string model_name(const ModelSummary& model);
std::string heading_text(const Report& report, const Style& style);
/// "yes", "no" or "with the host".
std::string fit_text(Coverage::Fit fit, const Style& style);
/// "80%", or "unknown".
std::string work_share_text(const Coverage& coverage);
/// The table of what fits: as it is, with shapes pinned, and after.
std::string coverage_text(const Report& report, const Style& style);
/// What a forecast assumes, and which sizes are needed.
std::string shapes_needed_text(const Report& report, const Style& style);
/// Each obstacle with its nodes and the routes that were tried.
std::string obstacles_text(const Report& report, const Style& style, bool with_routes);
/// The report's notes, then those of its fields.
Strings all_notes(const Report& report);
std::string notes_text(const Strings& notes, const Style& style);
std::string next_text(const Report& report, const Style& style);

std::string check_text(const Report& report, const Style& style);
std::string result_text(const Report& report, const Style& style);

// How a verdict says that quantized work became float.

/// What became float, and what that does to the file's size.
std::string dequantized_summary(const QuantizationLoss& loss);

/// The lines under the table of verdicts, and the words after a verdict in an overview. Empty if nothing was lost.
std::string dequantized_text(const Report& report, const Style& style);
std::string dequantized_mark(const Report& report, const Style& style);

}  // namespace onnxfit
