#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "platform/pipe.hpp"

namespace onnxfit {

/// How a program ended.
struct Ending {
  enum class Kind : uint8_t { exited, crashed, timed_out };

  Kind kind = Kind::exited;
  /// The exit status, or the signal or exception.
  int code = 0;
  /// The last few kilobytes of its standard output and error.
  std::string output;

  /// As the system does to a process when memory runs out.
  [[nodiscard]] bool was_killed() const;
  /// "Segmentation fault" or "exit status 3".
  [[nodiscard]] std::string text() const;
};

/// A program that runs without a shell, in a process group of its own. The group is killed with this object.
class Process {
 public:
  /// `output` takes its errors too. Throws `Error` if it cannot start.
  Process(const std::vector<std::string>& words, Pipe input, Pipe output);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// Nothing while it runs, unless told to wait.
  [[nodiscard]] std::optional<Ending> ending(bool wait = false) const;

 private:
  intptr_t id_ = 0;
  /// The job object, on Windows.
  [[maybe_unused]] intptr_t group_ = 0;
};

/// Throws `Error` unless `program` names an executable file, itself or on the PATH.
void check_program(const std::string& program);

/// Runs a `Process` without input until it ends, the time is up or a checkpoint throws.
Ending run_process(const std::vector<std::string>& words, double seconds);

/// A crash of this process then leaves no core file, and opens no dialog.
void disable_crash_reports();

/// Lets the C library reuse large blocks, where it would return each to the system and fault its pages in again.
void keep_freed_memory();

/// Empty if it is not set.
std::string environment_variable(const char* name);
/// Sets it to "1", unless it is set.
void turn_on_variable(const char* name);

}  // namespace onnxfit
