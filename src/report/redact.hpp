#pragma once

#include <string>
#include <string_view>

#include "report/report.hpp"

// People pass on what onnxfit writes, so it names no directory and repeats nothing of the user's command.
namespace onnxfit {

/// A library's message, with the absolute paths in it cut down to file names.
std::string redact_paths(std::string_view message);

/// The target's label and the next command are the caller's to redact, since it has their words apart.
void redact(Report& report);

}  // namespace onnxfit
