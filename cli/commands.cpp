#include "commands.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/output_folder.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace onnxfit::cli {

void expect_operands(const Arguments& arguments, size_t count, std::string_view what) {
  const Words& operands = arguments.operands;
  if (operands.size() < count) fail("{0} needs {1}; see onnxfit {0} --help", arguments.command, what);
  if (operands.size() > count) {
    fail("{} takes {}, but got {}; an option takes one word, so repeat it or use commas", arguments.command, what,
         quoted_list(operands));
  }
}

const std::string& output_folder(const Arguments& arguments) {
  if (arguments.output.empty()) fail("{} needs a folder to write to: add -o DIR", arguments.command);
  if (const std::optional<std::string> folder = folder_instead_of(arguments.output)) {
    std::string command = "onnxfit";
    std::string_view before;
    for (const std::string& word : arguments.typed) {
      const bool apart = before == "-o" || before == "--output";
      const bool names_it = apart || word == "--output=" + arguments.output || word == "-o" + arguments.output;
      command += " " + shell_word(names_it ? word.substr(0, word.size() - arguments.output.size()) + *folder : word);
      before = word;
    }
    fail("-o names a folder, not the file {}. This writes the model to {}:\n  {}", in_quotes(arguments.output),
         in_quotes(*folder + "/model.onnx"), printable(command));
  }
  return arguments.output;
}

Status print_result(const Report& report, const Arguments& arguments, Terminal& terminal) {
  if (arguments.json) terminal.print_json(report_json(report));
  if (!report.succeeded()) {
    terminal.print_diagnostic(report_text(report, terminal.diagnostic_style()));
    return no;
  }
  terminal.print(report_text(report, terminal.style()));
  const bool unproven = report.verification->status == Verification::Status::not_verified && arguments.verify;
  if (unproven && (arguments.quiet || arguments.json)) {
    terminal.print_diagnostic(verification_text(*report.verification, terminal.diagnostic_style()));
  }
  return yes;
}

}  // namespace onnxfit::cli
