#pragma once

#include <functional>
#include <string>

#include "confirm/external_compiler.hpp"
#include "confirm/results.hpp"

namespace onnxfit::confirm {

struct ProbeOptions {
  CompilerOptions compiler;
  /// The profile to write. Answers gather in "<path>.partial" until it is complete.
  std::string path;
  /// Empty for all standard operators.
  Strings ops;
  /// Runs at a time; 0 for one on each core.
  int jobs = 0;
  /// Called on the caller's thread, as operators are finished.
  std::function<void(size_t done, size_t all, size_t runs)> on_progress;
};

/// Writes a profile of what a command accepts. Throws `Error` if it accepts nothing.
ProbeReport probe(const ProbeOptions& options);

}  // namespace onnxfit::confirm
