#include "commands.hpp"
#include "driver/parse_arguments.hpp"

namespace onnxfit::cli {
namespace {

/// A list of names runs up to the next flag, so it may have taken the model's name along.
Arguments with_model_recovered(Arguments arguments) {
  for (Words* names : {&arguments.end_nodes, &arguments.start_nodes}) {
    if (arguments.operands.empty() && names->size() > 1 && path_exists(names->back())) {
      arguments.operands.push_back(names->back());
      names->pop_back();
    }
  }
  return arguments;
}

}  // namespace

Status cut_command(const Arguments& arguments, Terminal& terminal) {
  const Arguments a = with_model_recovered(arguments);
  expect_operands(a, 1, "one model");
  const Report report = cut_model({a.operands.front()}, {a.start_nodes, a.end_nodes}, Request(a), output_folder(a));
  return print_result(report, a, terminal);
}

}  // namespace onnxfit::cli
