#include "commands.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace onnxfit::cli {

Status verify_command(const Arguments& arguments, Terminal& terminal) {
  expect_operands(arguments, 2, "the original model and the fitted model or folder");
  const Verification result = verify_model({arguments.operands[0]}, {arguments.operands[1]}, Request(arguments));
  if (arguments.json) terminal.print_json(verification_json(result));
  using enum Verification::Status;
  if (result.status == not_verified || (result.status == differs && arguments.quiet)) {
    terminal.print_diagnostic(verification_text(result, terminal.diagnostic_style()));
  } else {
    terminal.print(verification_text(result, terminal.style()));
  }
  // What could not be compared is neither a yes nor a no.
  if (result.status == not_verified) return bad_input;
  return result.status == matches ? yes : no;
}

}  // namespace onnxfit::cli
