#include "platform/terminal.hpp"

#include <io.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "platform/windows/win32.hpp"
// This one needs windows.h first.
#include <shellapi.h>

namespace onnxfit {
namespace {

std::atomic<int> received_signal = 0;
bool (*is_crash_expected)() = nullptr;
std::string_view crash_message;

/// A second one goes on to the system's handler, which ends the process.
BOOL WINAPI on_stop(DWORD /*event*/) { return received_signal.exchange(SIGINT) == 0; }

LONG WINAPI on_crash(EXCEPTION_POINTERS* /*exception*/) {
  if (!is_crash_expected()) return EXCEPTION_CONTINUE_SEARCH;
  _write(_fileno(stderr), crash_message.data(), static_cast<unsigned>(crash_message.size()));
  std::_Exit(2);
}

}  // namespace

std::vector<std::string> program_arguments(int count, char** /*words*/) {
  const std::unique_ptr<LPWSTR[], decltype(&LocalFree)> words(CommandLineToArgvW(GetCommandLineW(), &count), LocalFree);
  std::vector<std::string> arguments;
  for (int i = 0; i < count; ++i) arguments.push_back(win32::narrow(words[i]));
  return arguments;
}

/// Also makes the console take UTF-8 and escape codes.
bool is_terminal(FILE* stream) {
  auto* const console = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream)));
  DWORD mode = 0;
  return GetConsoleMode(console, &mode) && SetConsoleOutputCP(CP_UTF8) &&
         SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

void catch_stop_signals() { SetConsoleCtrlHandler(on_stop, TRUE); }

int stop_signal() { return received_signal; }

void end_by_stop_signal() { std::exit(128 + SIGINT); }

void explain_crashes(bool (*applies)(), std::string_view message) {
  is_crash_expected = applies;
  crash_message = message;
  SetUnhandledExceptionFilter(on_crash);
}

DivertedOutput::DivertedOutput() : saved_(_dup(_fileno(stdout))) {
  std::fflush(stdout);
  if (saved_ >= 0) _dup2(_fileno(stderr), _fileno(stdout));
}

DivertedOutput::~DivertedOutput() {
  if (saved_ < 0) return;
  std::fflush(stdout);
  _dup2(saved_, _fileno(stdout));
  _close(saved_);
}

}  // namespace onnxfit
