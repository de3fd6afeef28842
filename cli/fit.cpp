#include "base/fail.hpp"
#include "base/text.hpp"
#include "commands.hpp"

namespace onnxfit::cli {

Status fit_command(const Arguments& arguments, Terminal& terminal) {
  expect_operands(arguments, 1, "one model");
  if (arguments.targets.size() > 1) fail("fit takes one target, but got {}", quoted_list(arguments.targets));
  Request request(arguments);
  for (const std::string& target : arguments.targets) {
    if (target.empty()) fail("--target needs a name; see onnxfit targets");
    request.target = target;
  }
  return print_result(fit_model({arguments.operands.front()}, request, output_folder(arguments)), arguments, terminal);
}

}  // namespace onnxfit::cli
