#pragma once

#include <cstdint>
#include <string>

#include "graph/attribute.hpp"

namespace onnxfit::referee {

/// How a program ended.
struct Ending {
  enum class Kind : uint8_t { exited, crashed, timed_out };

  Kind kind = Kind::exited;
  /// The exit status, or the signal.
  int code = 0;
  /// The last few kilobytes of its standard output and error.
  std::string output;
};

/// Throws `Error` unless `program` names an executable file, itself or on the PATH.
void check_program(const std::string& program);

/// Runs a program without a shell or input, in a process group of its own. The group is killed when
/// the program ends, at the time limit, and when a checkpoint throws. Throws `Error` if it cannot start.
Ending run_process(const Strings& words, double seconds);

}  // namespace onnxfit::referee
