#include "platform/terminal.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace onnxfit {
namespace {

volatile std::sig_atomic_t received_signal = 0;
bool (*is_crash_expected)() = nullptr;
std::string_view crash_message;

/// Leaves alone a signal that is ignored, or that a sanitizer handles.
void handle(int signal, void (*handler)(int), unsigned flags) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler != SIG_DFL) return;
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  sigaction(signal, &action, nullptr);
}

void on_crash(int signal) {
  if (!is_crash_expected()) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    return;
  }
  // Several threads may crash at once.
  static std::atomic_flag is_explained;
  while (is_explained.test_and_set()) pause();
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, crash_message.data(), crash_message.size());
  _exit(2);
}

}  // namespace

std::vector<std::string> program_arguments(int count, char** words) { return {words, words + count}; }

bool is_terminal(FILE* stream) { return isatty(fileno(stream)) != 0; }

void catch_stop_signals() {
  const auto note = [](int signal) { received_signal = signal; };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) handle(signal, note, SA_RESETHAND);
  // A write past a size limit then fails as a full disk does, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
}

int stop_signal() { return received_signal; }

void end_by_stop_signal() {
  std::raise(received_signal);
  std::exit(128 + received_signal);
}

void explain_crashes(bool (*applies)(), std::string_view message) {
  is_crash_expected = applies;
  crash_message = message;
  for (const int signal : {SIGSEGV, SIGFPE, SIGABRT}) handle(signal, on_crash, 0);
}

DivertedOutput::DivertedOutput() : saved_(dup(STDOUT_FILENO)) {
  std::fflush(stdout);
  if (saved_ >= 0) dup2(STDERR_FILENO, STDOUT_FILENO);
}

DivertedOutput::~DivertedOutput() {
  if (saved_ < 0) return;
  std::fflush(stdout);
  dup2(saved_, STDOUT_FILENO);
  close(saved_);
}

}  // namespace onnxfit
