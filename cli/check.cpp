#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "driver/parse_arguments.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace onnxfit::cli {
namespace {

/// Empty if the user describes no target at all.
Words named_targets(const Arguments& arguments) {
  Words specs;
  for (const std::string& typed : arguments.targets) {
    if (typed.empty()) fail("--target needs a name; see onnxfit targets");
    for (std::string& spec : path_exists(typed) ? Words{typed} : split_text(typed, ","))
      specs.push_back(std::move(spec));
  }
  const bool narrowed = !arguments.deny.empty() || !arguments.allow.empty() || arguments.opset || arguments.max_rank;
  return specs.empty() && narrowed ? Words{""} : specs;
}

std::string reports_text(const std::vector<Report>& reports, bool as_table, const Style& style) {
  std::string text;
  if (!as_table || style.verbose) {
    for (const Report& report : reports) text += report_text(report, style) + (as_table ? "\n" : "");
  }
  return as_table ? text + overview_text(reports, style) : text;
}

}  // namespace

Status check_command(const Arguments& arguments, Terminal& terminal) {
  const Words& models = arguments.operands;
  if (models.empty()) expect_operands(arguments, 1, "a model");
  const Words named = named_targets(arguments);
  const Words specs = named.empty() ? builtin_profile_names() : named;
  const bool several = models.size() > 1 || named.size() != 1;
  const bool wants_html = !arguments.html.empty();
  if (wants_html && several) fail("--html reports on one model and one target; name it with --target");
  const Request request(arguments);

  std::vector<Report> reports;
  bool faulty = false;
  for (const std::string& model : models) {
    try {
      for (Report& report : check_model({model}, request, specs, arguments.html)) reports.push_back(std::move(report));
    } catch (const Error& error) {
      if (models.size() == 1) throw;
      const std::string message = error.what();
      terminal.print_diagnostic(
          error_text(message.find(model) == std::string::npos ? model + ": " + message : message));
      faulty = true;
    }
  }
  if (arguments.json) terminal.print_json(checks_json(reports));
  terminal.print(reports_text(reports, several, terminal.style()));
  if (faulty) return bad_input;
  // The table of all targets asks no question.
  return named.empty() || std::ranges::all_of(reports, &Report::succeeded) ? yes : no;
}

}  // namespace onnxfit::cli
