#include "commands.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace onnxfit::cli {

Status targets_command(const Arguments& arguments, Terminal& terminal) {
  const bool all = arguments.operands.empty();
  if (!all) expect_operands(arguments, 1, "one name at most");
  std::vector<Target> targets;
  for (const std::string& spec : all ? builtin_profile_names() : arguments.operands)
    targets.push_back(Target::load(spec));

  if (arguments.json) terminal.print_json(targets_json(targets));
  terminal.print(all ? targets_text(targets, terminal.style()) : target_text(targets.front(), terminal.style()));
  return yes;
}

}  // namespace onnxfit::cli
