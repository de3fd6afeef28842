#pragma once

#include <string_view>

#include "arguments.hpp"
#include "driver/commands.hpp"
#include "terminal.hpp"

namespace onnxfit::cli {

/// The exit status.
enum Status : int { yes = 0, no = 1, bad_input = 2 };

// Each is in the file of its name.
Status check_command(const Arguments& arguments, Terminal& terminal);
Status fit_command(const Arguments& arguments, Terminal& terminal);
Status cut_command(const Arguments& arguments, Terminal& terminal);
Status verify_command(const Arguments& arguments, Terminal& terminal);
Status run_command(const Arguments& arguments, Terminal& terminal);
Status probe_command(const Arguments& arguments, Terminal& terminal);
Status targets_command(const Arguments& arguments, Terminal& terminal);
Status rules_command(const Arguments& arguments, Terminal& terminal);

/// Throws `Error` unless there are exactly `count` operands. `what` names them: "a model".
void expect_operands(const Arguments& arguments, size_t count, std::string_view what);
/// The folder that -o names. Throws `Error` without one.
const std::string& output_folder(const Arguments& arguments);
/// For `fit` and `cut`. A refusal is a diagnostic.
Status print_result(const Report& report, const Arguments& arguments, Terminal& terminal);

}  // namespace onnxfit::cli
