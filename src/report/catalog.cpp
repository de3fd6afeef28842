#include "report/text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "report/text_parts.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

std::string list_section(std::string_view title, const Strings& items, const Style& style) {
  if (items.empty()) return "";
  std::string text = style.bold(title) + "\n";
  for (const std::string& item : items) text += wrapped("  - ", printable(item));
  return text;
}

std::string operators_text(const Profile& profile, const Style& style) {
  Strings plain;
  std::string conditional;
  for (const OperatorSummary& entry : profile.operators()) {
    if (entry.requirements.empty()) {
      plain.push_back(printable(entry.op));
    } else {
      conditional += wrapped("  " + style.bold(printable(entry.op)) + ": ", printable(join(entry.requirements, "; ")));
    }
  }
  if (profile.allows_unlisted()) plain.emplace_back("all that are not named here");
  const Strings denied = profile.denied_operators();
  return paragraphs({plain.empty() ? "" : style.bold("Operators") + "\n" + wrapped("  ", join(plain, ", ")),
                     conditional.empty() ? "" : style.bold("Operators with conditions") + "\n" + conditional,
                     denied.empty() ? "" : style.bold("Denied") + "\n" + wrapped("  ", printable(join(denied, ", ")))});
}

std::string roots_text(const Rule& rule) {
  return rule.roots.is_all() ? "any" : join(split_text(rule.roots.text(), " "), ", ");
}

/// By operator, then by name.
std::vector<const Rule*> sorted_rules(const Rules& rules, Rule::Kind kind) {
  std::vector<const Rule*> chosen;
  for (const Rule& rule : rules) {
    if (rule.kind == kind) chosen.push_back(&rule);
  }
  std::ranges::sort(chosen, {}, [](const Rule* rule) { return std::pair(rule->roots.text(), rule->name); });
  return chosen;
}

std::string markdown_cell(std::string_view text) {
  std::string cell;
  for (const char c : text) {
    if (std::string_view("|*_<[\\").find(c) != std::string_view::npos) cell += '\\';
    cell += c;
  }
  return cell;
}

struct Section {
  Rule::Kind kind;
  const char* title;
  const char* about;
};

constexpr Section sections[] = {
    {Rule::Kind::lowering, "Lowerings",
     "Another way to compute one node, tried when the target refuses it. Lowerings are chained."},
    {Rule::Kind::fusion, "Fusions", "These replace a pattern of nodes when the target refuses part of it."},
    {Rule::Kind::cleanup, "Clean-ups",
     "These keep legal nodes legal. With a target, they leave alone what it already runs."},
};

}  // namespace

std::string targets_text(std::span<const Target> targets, const Style& style) {
  std::vector<Strings> rows;
  for (const Target& target : targets) {
    const Profile& profile = target.profile();
    rows.push_back({style.bold(profile.name), std::string(standing_text(profile.standing)), profile.description});
    if (profile.versions.size() > 1) rows.push_back({"", "", style.faint("versions: " + join(profile.versions, ", "))});
  }
  return table_text({"target", "its profile was", "what it is"}, rows, style) +
         "\nFor one target's sources, limits and operators: onnxfit targets NAME\n";
}

std::string target_text(const Target& target, const Style& style) {
  const Profile& profile = target.profile();
  std::vector<Strings> facts = {{"standing", std::string(standing_text(profile.standing))},
                                {"opsets", fmt::format("{} to {}", target.min_opset(), target.max_opset())},
                                {"host fallback", target.host_fallback() ? "yes" : "no"},
                                {"quantizes", profile.quantizes ? "yes" : "no"}};
  if (!profile.versions.empty()) {
    facts.push_back({"version", printable(fmt::format("{} (of {})", profile.version, join(profile.versions, ", ")))});
  }
  return paragraphs({wrapped(style.bold(printable(profile.name)) + "  ", printable(profile.description)),
                     table_text({}, facts, style), list_section("Sources", profile.sources, style),
                     list_section("Caveats", profile.caveats, style), list_section("Limits", profile.limits(), style),
                     operators_text(profile, style)});
}

std::string_view kind_name(Rule::Kind kind) {
  if (kind == Rule::Kind::lowering) return "lowering";
  return kind == Rule::Kind::fusion ? "fusion" : "cleanup";
}

namespace {

std::string accuracy_text(const Rule& rule) {
  const std::string name(accuracy_name(rule.accuracy));
  return rule.accuracy == Accuracy::absolute ? fmt::format("{}, {:g}", name, rule.absolute_error) : name;
}

}  // namespace

std::string rules_text(const Rules& rules, const Style& style) {
  Strings parts;
  for (const Section& section : sections) {
    std::string text;
    for (const Rule* rule : sorted_rules(rules, section.kind)) {
      const Strings ops = split_text(rule->roots.text(), " ");
      const size_t shown = style.shown(ops.size(), 6);
      const std::string roots = shown < ops.size() ? short_list(ops, shown) : roots_text(*rule);
      const std::string facts = fmt::format("({}; {})", roots, accuracy_text(*rule));
      text += wrapped("  ", style.bold(rule->name) + " " + style.faint(facts)) + wrapped("    ", rule->identity);
    }
    if (!text.empty()) parts.push_back(style.bold(section.title) + "\n" + text);
  }
  return paragraphs(parts);
}

std::string rules_markdown(const Rules& rules) {
  std::string text =
      "# Rules\n\n"
      "<!-- Generated: ./dev run rules --markdown > docs/rules.md -->\n\n"
      "A rule is *exact* (the same bits), *rounding* (equal in real arithmetic, with a small relative error in its\n"
      "result or its operand), *absolute* (also off by up to its bound, which can be all of a small value) or\n"
      "*approximate* (within its stated bound, and used only with `--approximate`). An absolute rule is used where "
      "the\n"
      "result stays away from 0 or its readers hide small values, as in `1 + Tanh(x)`; elsewhere it takes\n"
      "`--approximate`.\n";
  for (const Section& section : sections) {
    text += fmt::format("\n## {}\n\n{}\n\n| Operators | Rule | Accuracy | Identity |\n|---|---|---|---|\n",
                        section.title, section.about);
    for (const Rule* rule : sorted_rules(rules, section.kind)) {
      text += fmt::format("| {} | `{}` | {} | {} |\n", roots_text(*rule), rule->name, accuracy_text(*rule),
                          markdown_cell(rule->identity));
    }
  }
  return text;
}

}  // namespace onnxfit
