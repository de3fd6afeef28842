#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "report/text.hpp"
#include "report/text_parts.hpp"

namespace onnxfit {
namespace {

std::string remedy_text(Blocker::Remedy remedy, const Style& style) {
  using enum Blocker::Remedy;
  switch (remedy) {
    case pinned:
      return style.good("pinning cures it");
    case rewritten:
      return style.good("fit cures it");
    case host:
      return style.warning("goes to the host");
    case none:
      return style.bad("fit cannot cure it");
    case unknown:
      break;
  }
  return "";
}

std::string blocker_text(const Blocker& blocker, const Style& style) {
  Strings facts;
  if (!blocker.nodes.empty()) facts.push_back(count_of(blocker.nodes.size(), "node"));
  if (blocker.partitions > 0) facts.push_back("costs " + count_of(blocker.partitions, "partition"));
  if (blocker.remedy == Blocker::Remedy::host && blocker.host_nodes < blocker.nodes.size()) {
    facts.push_back(style.warning(fmt::format("{} for the host", blocker.host_nodes)) + ", " +
                    style.good("fit cures the rest"));
  } else if (blocker.remedy != Blocker::Remedy::unknown)
    facts.push_back(remedy_text(blocker.remedy, style));
  const size_t ops = style.shown(blocker.ops.size(), 3);
  std::string text =
      wrapped("  ", style.bold(ops == 0 ? "The model" : short_list(blocker.ops, ops)) + ": " + join(facts, ", "));

  std::string need = printable(blocker.need);
  if (blocker.nodes.empty() || style.verbose) {
    text += wrapped("    ", need);
    for (const auto& node : blocker.nodes)
      text += "      " + in_quotes(node.name) + found_text(node.found, style.verbose) + "\n";
    return text;
  }
  // A dynamic shape's symbols say nothing new.
  if (blocker.cause != Legality::Cause::dynamic_shape) need += found_text(blocker.nodes.front().found, style.verbose);
  Strings names;
  for (const auto& node : blocker.nodes) names.push_back(node.name);
  const size_t room = 92 - std::min<size_t>(need.size(), 92);
  if (names.front().size() + 12 > room)
    return text + wrapped("    ", need) + wrapped("    at ", names_text(names, 90, style));
  return text + wrapped("    ", need + "; at " + names_text(names, room, style));
}

std::string blockers_text(const Report& report, const Style& style) {
  const std::vector<const Blocker*> blockers = report.blockers();
  if (blockers.empty()) return "";
  const size_t shown = style.shown(blockers.size(), 6);
  std::string text = style.bold("Blockers, the costliest first") + "\n";
  for (size_t i = 0; i < shown; ++i) text += blocker_text(*blockers[i], style);
  if (shown == blockers.size()) return text;

  Strings others;
  for (size_t i = shown; i < blockers.size(); ++i) {
    if (!blockers[i]->ops.empty()) others.push_back(blockers[i]->ops.front());
  }
  return text + wrapped("  ", fmt::format("and {} more ({}); --verbose lists all", blockers.size() - shown,
                                          short_list(others, 8)));
}

std::string leftovers_text(const Report& report, const Style& style) {
  if (report.obstacles.empty()) return "";
  const auto is_stuck = [](const Blocker* blocker) { return blocker->remedy == Blocker::Remedy::none; };
  const bool explained = report.after->fit != Coverage::Fit::no || std::ranges::any_of(report.blockers(), is_stuck);
  if (explained && !style.verbose && !report.has_final_obstacle()) return "";
  return style.bold("What no rewrite cures") + "\n" + obstacles_text(report, style, false);
}

std::string brief_coverage(const std::optional<Coverage>& coverage, const Style& style) {
  if (!coverage) return style.bad("error");
  std::string fit = fit_text(coverage->fit, style);
  if (coverage->fit == Coverage::Fit::whole) return fit;
  const bool by_work = coverage->multiply_adds > 0;
  const std::string share =
      by_work ? work_share_text(*coverage)
              : share_text(static_cast<double>(coverage->device_nodes), static_cast<double>(coverage->nodes));
  return fmt::format("{} ({} in {})", fit, share, coverage->partitions);
}

std::string main_blockers(const Report& report) {
  Strings causes;
  for (const Blocker* blocker : report.blockers()) {
    const bool one_operator = blocker->ops.size() == 1 && blocker->cause != Legality::Cause::dynamic_shape;
    std::string cause = one_operator ? blocker->ops.front() : std::string(cause_name(blocker->cause));
    if (!one_operator) std::ranges::replace(cause, '_', ' ');
    if (std::ranges::find(causes, cause) == causes.end()) causes.push_back(std::move(cause));
  }
  return short_list(causes, 2);
}

/// The reports are all on one model.
std::string model_overview(std::span<const Report> reports, const Style& style) {
  std::vector<Strings> rows;
  const Report* forecast = nullptr;
  for (const Report& report : reports) {
    const bool assumed = report.assumes();
    if (assumed || (!forecast && !report.needs_shapes.empty())) forecast = &report;
    rows.push_back({printable(report.target.label), brief_coverage(report.as_is, style),
                    brief_coverage(report.after, style) + dequantized_mark(report, style) + (assumed ? " *" : ""),
                    main_blockers(report)});
  }
  return paragraphs({heading_text({.model = reports.front().model}, style),
                     table_text({"target", "as it is", "after fit", "main blockers"}, rows, style),
                     forecast ? shapes_needed_text(*forecast, style) : ""});
}

}  // namespace

std::string check_text(const Report& report, const Style& style) {
  Strings notes = all_notes(report);
  if (style.verbose) notes.insert(notes.end(), report.target.caveats.begin(), report.target.caveats.end());
  return paragraphs({heading_text(report, style), coverage_text(report, style), shapes_needed_text(report, style),
                     blockers_text(report, style), leftovers_text(report, style), notes_text(notes, style),
                     next_text(report, style)});
}

std::string overview_text(std::span<const Report> reports, const Style& style) {
  if (reports.empty()) return "";
  Strings parts;
  for (auto rest = reports; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() && rest[count].model.path == rest.front().model.path) ++count;
    parts.push_back(model_overview(rest.first(count), style));
    rest = rest.subspan(count);
  }
  parts.push_back(style.faint("(80% in 3) means 80% of the multiply-adds on the device, in 3 partitions.") +
                  "\nFor one target's blockers and the command to run, add --target NAME; for all, --verbose.\n");
  return paragraphs(parts);
}

}  // namespace onnxfit
