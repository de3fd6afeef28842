#include "terminal.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "runtime/session.hpp"

namespace onnxfit::cli {
namespace {

volatile std::sig_atomic_t received_signal = 0;

void catch_once(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  action.sa_handler = [](int number) { received_signal = number; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  sigaction(signal, &action, nullptr);
}

/// Some of ONNX Runtime's kernels trust their indices and sizes, and `run` calls them in this process.
void explain_crash(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler != SIG_DFL) return;
  action.sa_handler = [](int number) {
    if (!is_runtime_running()) {
      std::signal(number, SIG_DFL);
      std::raise(number);
      return;
    }
    // Several of its threads may crash at once.
    static std::atomic_flag is_explained;
    while (is_explained.test_and_set()) pause();
    constexpr std::string_view message =
        "onnxfit: error: ONNX Runtime crashed while it ran the model, perhaps on an index or a size that is out of "
        "range in the inputs.\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
    _exit(2);
  };
  sigaction(signal, &action, nullptr);
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool is_terminal(int descriptor) { return isatty(descriptor) != 0 && variable("TERM") != "dumb"; }

bool takes_colour(int descriptor) { return is_terminal(descriptor) && variable("NO_COLOR").empty(); }

bool write_all(FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

}  // namespace

Terminal::Terminal(const Arguments& arguments)
    : style_{takes_colour(STDOUT_FILENO), arguments.verbose},
      diagnostic_style_{takes_colour(STDERR_FILENO), arguments.verbose},
      prints_text_(!arguments.quiet && !arguments.json),
      shows_progress_(!arguments.quiet && is_terminal(STDERR_FILENO)),
      watcher_([this](std::string_view activity) { show_progress(activity); }, [] { return received_signal != 0; }) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) catch_once(signal);
  for (const int signal : {SIGSEGV, SIGFPE, SIGABRT}) explain_crash(signal);
  // A write past a size limit then fails as a full disk does, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
}

Terminal::~Terminal() { clear_progress(); }

void Terminal::print(std::string_view text) {
  if (prints_text_) write_result(text);
}

void Terminal::print_json(std::string_view json) { write_result(json); }

void Terminal::print_diagnostic(std::string_view text) {
  clear_progress();
  write_all(stderr, text);
}

void Terminal::write_result(std::string_view text) {
  clear_progress();
  if (!write_all(stdout, text)) fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

/// One line that overwrites itself. Spaces clear it, since NO_COLOR's users expect no escape codes.
void Terminal::show_progress(std::string_view activity) {
  if (!shows_progress_) return;
  write_all(stderr, fmt::format("\r{:<72.72}\r", printable(activity) + "..."));
  progress_on_screen_ = true;
}

void Terminal::clear_progress() {
  if (std::exchange(progress_on_screen_, false)) write_all(stderr, fmt::format("\r{:72}\r", ""));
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

std::string error_text(std::string_view message) {
  std::string text = "onnxfit: " + Style{takes_colour(STDERR_FILENO)}.bad("error:") + " ";
  for (size_t begin = 0; begin < message.size();) {
    const size_t end = std::min(message.find('\n', begin), message.size());
    text += printable(message.substr(begin, end - begin)) + "\n";
    begin = end + 1;
  }
  return text;
}

int stop_signal() { return received_signal; }

}  // namespace onnxfit::cli
