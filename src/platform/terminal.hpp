#pragma once

#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

// For the command only: a library leaves signals and the standard streams to its program.
namespace onnxfit {

/// The arguments of `main`, in UTF-8.
std::vector<std::string> program_arguments(int count, char** words);

bool is_terminal(FILE* stream);

/// From now on, a first Ctrl-C or request to end only sets `stop_signal()`.
void catch_stop_signals();
/// The signal that asked to stop, or 0.
int stop_signal();
/// Dying of the signal lets a calling script stop too.
[[noreturn]] void end_by_stop_signal();

/// From now on, a crash while `applies()` prints `message`, which must stay, and ends with status 2.
void explain_crashes(bool (*applies)(), std::string_view message);

/// While it lives, what is printed to standard output goes to standard error. Vendors' libraries print as they work.
class DivertedOutput {
 public:
  DivertedOutput();
  ~DivertedOutput();
  DivertedOutput(const DivertedOutput&) = delete;
  DivertedOutput& operator=(const DivertedOutput&) = delete;

 private:
  int saved_;
};

}  // namespace onnxfit
