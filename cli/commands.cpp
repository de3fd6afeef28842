#include "commands.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/parse_arguments.hpp"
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

PipelineOptions pipeline_options(const Arguments& arguments) {
  PipelineOptions options{arguments.provider, arguments.ort_library, arguments.threads, arguments.provider_library};
  for (const std::string& word : arguments.provider_options) {
    const size_t equals = word.find('=');
    if (equals == 0 || equals == std::string::npos)
      fail("--provider-option takes KEY=VALUE, but got {}", in_quotes(word));
    options.provider_options[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return options;
}

Request request_from(const Arguments& arguments) {
  return {.overrides = {arguments.deny, arguments.allow, arguments.opset, arguments.max_rank, arguments.host_fallback},
          .pins = parse_pins(arguments.shapes, arguments.dims, arguments.values),
          .samples = {.files = arguments.inputs},
          .approximate = arguments.approximate,
          .maximal_cut = arguments.maximal_cut,
          .max_device_stages = arguments.max_device_stages,
          .boundary_layout = parse_layout(lower_case(arguments.boundary_layout)),
          .precision = parse_precision(lower_case(arguments.precision)),
          .confirm = arguments.checker,
          .timeout = arguments.timeout,
          .max_rounds = arguments.max_rounds,
          .verify = !arguments.no_verify,
          .tolerance = arguments.tolerance,
          .python = arguments.python,
          .runtime = pipeline_options(arguments)};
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
  const bool unproven = report.verification->status == Verification::Status::not_verified && !arguments.no_verify;
  if (unproven && (arguments.quiet || arguments.json)) {
    terminal.print_diagnostic(verification_text(*report.verification, terminal.diagnostic_style()));
  }
  return yes;
}

}  // namespace onnxfit::cli
