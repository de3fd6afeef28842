#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "report/text.hpp"
#include "report/text_parts.hpp"
#include "report/text_quantization.hpp"

namespace onnxfit {
namespace {

std::string rules_applied_text(const Report& report, const Style& style) {
  std::vector<std::pair<std::string, size_t>> rules(report.applied_rules.begin(), report.applied_rules.end());
  if (rules.empty()) return "";
  std::ranges::stable_sort(rules, [](const auto& a, const auto& b) { return a.second > b.second; });
  Strings items;
  for (const auto& [name, count] : rules) items.push_back(fmt::format("{} ({})", name, count));
  const std::string text = wrapped(style.bold("Rewrites: "), short_list(items, style.shown(items.size(), 8)));
  return report.approximate ? text + style.warning("Some of them are approximate.") + "\n" : text;
}

std::string stages_text(const Report& report, const Style& style) {
  std::vector<Strings> rows;
  for (const StageSummary& stage : report.stages) {
    const Strings& ends = stage.plan.end_nodes;
    rows.push_back({printable(stage.plan.file), std::string(place_name(stage.plan.place)), std::to_string(stage.nodes),
                    stage.data_sizes == DataSizes::unknown ? "unknown" : amount_text(stage.multiply_adds),
                    short_list(ends, style.shown(ends.size(), 1))});
  }
  return table_text({"stage", "place", "nodes", "multiply-adds", "ends at"}, rows, style, "llrrl");
}

std::string range_text(const Boundary& boundary, bool among_measured) {
  const Range& range = boundary.measured ? boundary.measured->range : boundary.proven_range;
  if (std::isinf(range.low) && std::isinf(range.high) && !boundary.measured) return "-";
  return fmt::format("{:.3g} to {:.3g}{}", range.low, range.high,
                     among_measured && !boundary.measured ? " (proven)" : "");
}

std::string int8_error_text(const Boundary& boundary, const Style& style) {
  if (!boundary.measured) return "-";
  const double worst = boundary.measured->worst_channel_error;
  const std::string channel = fmt::format("({:.0f}%)", 100 * worst);
  return fmt::format("{:.1f}% {}", 100 * boundary.measured->int8_error, worst > 0.25 ? style.bad(channel) : channel);
}

std::string boundaries_text(const Report& report, const Style& style) {
  if (report.boundaries.empty() || (report.stages.size() == 1 && report.measured_on == Report::Data::none)) return "";
  const size_t shown = style.shown(report.boundaries.size(), 12);
  Strings reasons;
  std::vector<Strings> rows;
  for (const Boundary& boundary : std::span(report.boundaries).first(shown)) {
    const size_t reason = std::ranges::find(reasons, boundary.reason) - reasons.begin();
    if (reason == reasons.size()) reasons.push_back(boundary.reason);
    rows.push_back({printable(boundary.tensor), printable(boundary.type.text()),
                    range_text(boundary, report.measured_on != Report::Data::none), int8_error_text(boundary, style),
                    fmt::format("({})", reason + 1)});
  }
  Strings header = {"crossing tensor", "type", "range", "int8 error", "why"};
  std::string alignment = "lllrl";
  for (const int column : {3, 2}) {
    if (std::ranges::any_of(rows, [&](const Strings& row) { return row[column] != "-"; })) continue;
    for (Strings& row : rows) row.erase(row.begin() + column);
    header.erase(header.begin() + column);
    alignment.erase(column, 1);
  }
  std::string text = table_text(header, rows, style, alignment);
  if (shown < report.boundaries.size()) text += fmt::format("  and {} more\n", report.boundaries.size() - shown);
  for (size_t i = 0; i < reasons.size(); ++i) text += wrapped(fmt::format("  ({}) ", i + 1), printable(reasons[i]));
  if (report.measured_on == Report::Data::none) return text;
  const char* data =
      report.measured_on == Report::Data::seeded ? "seeded data; give yours with --input" : "your samples";
  return text + fmt::format("  In brackets, the worst channel's error. Measured on {}.\n", data);
}

std::string tables_text(const Report& report, const Style& style) {
  Strings parts;
  for (const ReportTable& table : report.tables) {
    std::vector<Strings> rows(table.rows.begin(), table.rows.begin() + style.shown(table.rows.size(), 12));
    for (Strings& row : rows) std::ranges::transform(row, row.begin(), printable);
    std::string text = style.bold(table.title) + "\n" + table_text(table.columns, rows, style);
    if (rows.size() < table.rows.size()) text += fmt::format("  and {} more\n", table.rows.size() - rows.size());
    parts.push_back(std::move(text));
  }
  return paragraphs(parts);
}

std::string compile_commands_text(const Report& report, const Style& style) {
  std::string text;
  for (const StageSummary& stage : report.stages) {
    if (!stage.compile_command.empty()) text += "  " + printable(stage.compile_command) + "\n";
  }
  return text.empty() ? "" : style.bold("To compile for the device:") + "\n" + text;
}

std::string written_text(const Report& report, const Style& style) {
  const std::string stages = report.stages.size() > 1 ? count_of(report.stages.size(), "stage") + ", " : "";
  std::string text = fmt::format("Wrote the folder {}: model.onnx, {}plan.json and report.html\n",
                                 style.bold(printable(report.folder)), stages);
  if (report.generated_files.empty()) return text;
  return text +
         wrapped("Generated from the ONNX form, and not compiled or run: ", short_list(report.generated_files, 6));
}

std::string confirmed_text(const Report& report, const Style& style) {
  return report.confirmation && report.confirmation->rounds > 0 ? confirmation_text(*report.confirmation, style) : "";
}

std::string refusal_text(const Report& report, const Style& style) {
  const std::string confirmed = confirmed_text(report, style);
  const std::string verdict =
      confirmed.empty()
          ? fmt::format(
                "{} does not fit {}{}. Nothing was written.", model_name(report.model), printable(report.target.label),
                report.target.host_fallback && !report.has_final_obstacle() ? ": no work would be left on the device"
                                                                            : "")
          : fmt::format("{} does not fit what the command takes. No result was written.", model_name(report.model));
  // Dynamic sizes block nearly every route, so the routes would bury the advice.
  return paragraphs({wrapped("", style.bad(verdict)), confirmed,
                     obstacles_text(report, style, report.needs_shapes.empty()), shapes_needed_text(report, style),
                     notes_text(report.notes, style), next_text(report, style)});
}

}  // namespace

std::string result_text(const Report& report, const Style& style) {
  if (!report.verification) return refusal_text(report, style);
  const std::string verification = verification_text(*report.verification, style);
  if (report.verification->status == Verification::Status::differs) {
    const std::string confirmed = confirmed_text(report, style);
    return paragraphs({confirmed, quantization_text(report.quantization, style),
                       verification + (confirmed.empty() ? "Nothing" : "No result") + " was written.\n"});
  }

  const bool fitted = report.command == Report::Command::fit;
  const std::string left = obstacles_text(report, style, false);
  return paragraphs(
      {heading_text(report, style), fitted ? coverage_text(report, style) : "", shapes_needed_text(report, style),
       rules_applied_text(report, style), left.empty() ? "" : style.bold("Left to the host") + "\n" + left,
       report.stages.size() > 1 || !fitted ? stages_text(report, style) : "", boundaries_text(report, style),
       tables_text(report, style), quantization_text(report.quantization, style), notes_text(all_notes(report), style),
       confirmed_text(report, style), verification + written_text(report, style), compile_commands_text(report, style),
       next_text(report, style)});
}

std::string verification_text(const Verification& verification, const Style& style) {
  using enum Verification::Status;
  const std::string title = verification.status == matches   ? style.good("Verified: ")
                            : verification.status == differs ? style.bad("Results differ: ")
                                                             : style.warning("Not verified: ");
  std::string text = wrapped(title, printable(verification.summary));
  if (const auto& blame = verification.blame) {
    text += "  first tensor that differs: " + in_quotes(blame->tensor) + "\n";
    if (!blame->nodes.empty()) text += wrapped("  from ", quoted_list(blame->nodes));
    if (!blame->rules.empty()) text += wrapped("  made by ", printable(join(blame->rules, ", ")));
  }
  if (verification.status == differs || style.verbose) {
    std::vector<Strings> rows;
    for (const Verification::Output& output : verification.outputs) {
      rows.push_back({printable(output.name), fmt::format("{:.1e}", output.error),
                      output.matches ? style.good("matches") : style.bad("differs")});
    }
    if (!rows.empty()) text += table_text({"output", "error"}, rows, style);
  }
  return text + notes_text(verification.notes, style);
}

std::string run_text(const RunReport& run, const Style& style) {
  const auto milliseconds = [](double value) { return fmt::format("{:.3f}", value); };
  std::vector<Strings> stages;
  for (const RunReport::Stage& stage : run.stages) {
    stages.push_back({printable(stage.file), stage.place, milliseconds(stage.mean_ms), milliseconds(stage.fastest_ms)});
  }
  stages.push_back({style.bold("total"), count_of(run.runs, "run"), style.bold(milliseconds(run.total_ms))});
  std::vector<Strings> outputs;
  for (const Port& output : run.outputs) outputs.push_back({printable(output.name), output.type.text()});
  return paragraphs({table_text({"stage", "place", "mean ms", "fastest ms"}, stages, style, "llrr"),
                     table_text({"output", "type"}, outputs, style),
                     run.saved.empty() ? "" : "Wrote " + style.bold(printable(run.saved)) + "\n"});
}

}  // namespace onnxfit
