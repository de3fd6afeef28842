#include <fmt/format.h>

#include "base/text.hpp"
#include "report/text.hpp"
#include "report/text_parts.hpp"

namespace onnxfit {
namespace {

std::string finding_text(const Confirmation::Finding& finding, bool in_full, const Style& style) {
  const std::string verb = finding.outcome == "differs"   ? "miscomputes"
                           : finding.outcome == "refuses" ? "refuses"
                                                          : finding.outcome + " on";
  std::string text =
      wrapped(fmt::format("  It {} ", verb), finding.form.empty() ? "this model" : printable(finding.form));
  const std::string nodes = finding.nodes.empty() ? "" : ", from " + names_text(finding.nodes, 60, style);
  return text + fmt::format("    {}{}\n", printable(finding.reproducer), nodes) +
         (finding.real_weights ? "    " + style.warning("It holds real weights, which the fault needs.") + "\n" : "") +
         (in_full ? wrapped("    ", finding.message) : "");
}

}  // namespace

std::string confirmation_text(const Confirmation& confirmation, const Style& style) {
  std::string text = wrapped(confirmation.accepted ? style.good("Confirmed: ") : style.bad("Not confirmed: "),
                             fmt::format("{} ({}, {})", confirmation.summary, count_of(confirmation.rounds, "round"),
                                         count_of(confirmation.runs, "run")));
  for (const Confirmation::Finding& finding : confirmation.findings) {
    const bool in_full = style.verbose || confirmation.findings.size() <= 4 || finding.form.empty();
    text += finding_text(finding, in_full, style);
  }
  if (confirmation.findings.empty()) return text;
  return text +
         fmt::format("  What was learned is a profile: --target {}\n", printable(shell_word(confirmation.profile)));
}

std::string probe_text(const ProbeReport& probe, const Style& style) {
  std::string found = fmt::format("The command reads opsets {} to {}.\n", probe.min_opset, probe.max_opset);
  const std::pair<std::string_view, const Strings*> groups[] = {{"In every form tried", &probe.supported},
                                                                {"In some forms", &probe.limited},
                                                                {"In none", &probe.missing},
                                                                {"With wrong results", &probe.differing}};
  for (const auto& [title, ops] : groups) {
    if (ops->empty()) continue;
    found += wrapped(fmt::format("  {} ({}): ", title, ops->size()), short_list(*ops, style.shown(ops->size(), 12)));
  }
  if (!probe.compared) found += "Its results were not compared: for that, give it {inputs} and {outputs}.\n";
  const std::string resumed = probe.resumed > 0 ? fmt::format(", and {} from before", probe.resumed) : "";
  return paragraphs({found, fmt::format("Wrote {} after {}{}\nNext: onnxfit check MODEL --target {}\n",
                                        style.bold(printable(probe.profile)), count_of(probe.runs, "run"), resumed,
                                        printable(shell_word(probe.profile)))});
}

}  // namespace onnxfit
