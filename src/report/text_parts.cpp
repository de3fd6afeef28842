#include "report/text_parts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "report/text.hpp"

namespace onnxfit {
namespace {

Strings coverage_row(std::string title, const Coverage& coverage, const Style& style) {
  const std::string share = share_text(static_cast<double>(coverage.device_nodes), static_cast<double>(coverage.nodes));
  return {std::move(title), fit_text(coverage.fit, style), std::to_string(coverage.partitions),
          fmt::format("{} of {} {:>7}", coverage.device_nodes, coverage.nodes, "(" + share + ")"),
          work_share_text(coverage)};
}

std::string data_sizes_text(const Report& report) {
  if (report.data_sizes() == DataSizes::none) return "";
  return report.data_sizes() == DataSizes::measured
             ? "  Some sizes depend on the data. They were measured on your first sample.\n"
             : "  Some sizes depend on the data. To measure them, give every input with --input.\n";
}

/// The routes that got furthest come first.
std::string routes_text(const Obstacle& obstacle, const Style& style) {
  if (obstacle.routes.empty()) return "    no rule rewrites it\n";
  const size_t shown = style.shown(obstacle.routes.size(), 4);
  std::string text;
  for (const Obstacle::Route& route : std::span(obstacle.routes).first(shown)) {
    text += wrapped("    tried ", printable(route.rule + ": " + route.blocked_by));
  }
  if (shown == obstacle.routes.size()) return text;
  return text + style.faint(fmt::format("    and {} more, which --verbose shows", obstacle.routes.size() - shown)) +
         "\n";
}

std::string obstacle_text(const Obstacle& obstacle, const Style& style, bool with_routes) {
  const std::string op = obstacle.op.empty() ? "" : style.bold(printable(obstacle.op)) + ": ";
  std::string text =
      wrapped("  ", op + printable(obstacle.need) + found_text(obstacle.found, obstacle.is_final || style.verbose));
  if (!obstacle.nodes.empty()) text += wrapped("    at ", names_text(obstacle.nodes, 80, style));
  return with_routes && !obstacle.is_final && !obstacle.op.empty() ? text + routes_text(obstacle, style) : text;
}

}  // namespace

std::string paragraphs(const Strings& parts) {
  std::string text;
  for (const std::string& part : parts) {
    if (!part.empty()) text += (text.empty() ? "" : "\n") + part;
  }
  return text;
}

std::string found_text(const std::string& found, bool in_full) {
  constexpr size_t longest = 70;
  if (found.empty()) return "";
  if (in_full || found.size() <= longest) return " (" + printable(found) + ")";
  return " (" + printable(found.substr(0, std::min(found.find_last_of(", ", longest), longest))) + "...)";
}

std::string names_text(const Strings& names, size_t room, const Style& style) {
  size_t shown = 1;
  for (size_t used = names[0].size(); shown < names.size(); ++shown) {
    used += names[shown].size() + 4;
    if (used + 12 > room && !style.verbose) break;
  }
  return quoted_list(names, shown);
}

std::string model_name(const ModelSummary& model) { return model.path.empty() ? "The model" : printable(model.path); }

std::string heading_text(const Report& report, const Style& style) {
  std::string title = style.bold(model_name(report.model));
  if (!report.target.label.empty()) title += " on " + style.bold(printable(report.target.label));
  if (report.target.standing != Standing::unstated) {
    title += style.faint(fmt::format(" (profile {})", standing_text(report.target.standing)));
  }
  Strings inputs;
  for (const Port& input : report.model.inputs) inputs.push_back(input.name + " " + input.type.text());
  const std::string facts = fmt::format("opset {}; {}{}", report.model.opset, inputs.empty() ? "no inputs" : "takes ",
                                        short_list(inputs, style.shown(inputs.size(), 3)));
  return title + "\n" + wrapped("", style.faint(facts));
}

std::string fit_text(Coverage::Fit fit, const Style& style) {
  if (fit == Coverage::Fit::whole) return style.good("yes");
  return fit == Coverage::Fit::with_host ? style.warning("with the host") : style.bad("no");
}

std::string work_share_text(const Coverage& coverage) {
  const bool is_split = coverage.device_multiply_adds > 0 && coverage.device_multiply_adds < coverage.multiply_adds;
  if (is_split && coverage.data_sizes == DataSizes::unknown) return "unknown";
  return share_text(coverage.device_multiply_adds, coverage.multiply_adds);
}

std::string coverage_text(const Report& report, const Style& style) {
  const std::string mark = report.assumes() ? " *" : "";
  std::vector<Strings> rows;
  if (report.as_is) rows.push_back(coverage_row("As it is", *report.as_is, style));
  if (report.pinned) rows.push_back(coverage_row("With shapes pinned" + mark, *report.pinned, style));
  if (report.after) rows.push_back(coverage_row("After fit" + mark, *report.after, style));
  return table_text({"", "fits", "partitions", "nodes on the device", "multiply-adds"}, rows, style, "llrrr") +
         data_sizes_text(report) + dequantized_text(report, style);
}

std::string shapes_needed_text(const Report& report, const Style& style) {
  Strings assumed;
  for (const auto& [name, value] : report.assumed_values) assumed.push_back(fmt::format("{} = {}", name, value));
  for (const auto& [name, dims] : report.assumed_shapes) assumed.push_back(name + " " + list_text(dims));
  const std::string list = short_list(assumed, style.shown(assumed.size(), 4));
  std::string text =
      assumed.empty() ? "" : wrapped("* ", fmt::format("A forecast that {} {}.", style.warning("assumes"), list));
  if (report.needs_shapes.empty()) return text;
  return text + "Dynamic sizes keep work off the device. Give yours with:\n  " +
         style.bold(printable(report.size_flags)) + "\n";
}

std::string obstacles_text(const Report& report, const Style& style, bool with_routes) {
  const size_t shown = style.shown(report.obstacles.size(), with_routes ? 12 : 4);
  std::string text;
  Strings others;
  for (size_t i = 0; i < report.obstacles.size(); ++i) {
    if (i < shown) {
      text += obstacle_text(report.obstacles[i], style, with_routes || style.verbose);
    } else if (std::ranges::find(others, report.obstacles[i].op) == others.end()) {
      others.push_back(report.obstacles[i].op);
    }
  }
  return others.empty() ? text : text + wrapped("  also ", printable(join(others, ", ")) + "; --verbose explains them");
}

Strings all_notes(const Report& report) {
  Strings notes = report.notes;
  report.for_each_field([&](std::string_view /*name*/, const auto& /*value*/, const std::string& note = {}) {
    if (!note.empty()) notes.push_back(note);
  });
  return notes;
}

std::string notes_text(const Strings& notes, const Style& style) {
  const size_t shown = style.shown(notes.size(), 6);
  std::string text;
  for (size_t i = 0; i < shown; ++i) text += wrapped(style.faint("Note: "), printable(notes[i]));
  if (shown < notes.size()) text += fmt::format("--verbose shows {}\n", count_of(notes.size() - shown, "more note"));
  return text;
}

std::string next_text(const Report& report, const Style& style) {
  const char* title = report.assumed_shapes.empty() ? "Next:" : "Next, with your own sizes:";
  std::string next = report.next.empty() ? "" : fmt::format("{}\n  {}\n", style.bold(title), printable(report.next));
  if (report.inner_shapes.empty()) return next;
  Strings names;
  for (const auto& [name, dims] : report.inner_shapes) names.push_back(name);
  const std::string advice = fmt::format(
      "Most of the work lies behind {}, whose size depends on the data. With that size pinned, the work can go to the "
      "device, and a run in which the size differs fails. This pins {}:",
      quoted_list(names),
      report.data_sizes() == DataSizes::measured ? "the size of your first sample" : "a made-up size; put in yours");
  return paragraphs({wrapped("", advice) + "  " + printable(report.next_with_inner_shapes) + "\n", next});
}

std::string report_text(const Report& report, const Style& style) {
  return report.command == Report::Command::check ? check_text(report, style) : result_text(report, style);
}

}  // namespace onnxfit
