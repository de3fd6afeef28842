#include "terminal.hpp"

#include <cstdio>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "platform/files.hpp"
#include "platform/process.hpp"
#include "runtime/session.hpp"

namespace onnxfit::cli {
namespace {

/// Some of ONNX Runtime's kernels trust their indices and sizes, and `run` calls them in this process.
constexpr std::string_view crash_message =
    "onnxfit: error: ONNX Runtime crashed while it ran the model, perhaps on an index or a size that is out of "
    "range in the inputs.\n";

bool is_screen(FILE* stream) { return is_terminal(stream) && environment_variable("TERM") != "dumb"; }

bool takes_colour(FILE* stream) { return is_screen(stream) && environment_variable("NO_COLOR").empty(); }

bool write_all(FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

}  // namespace

Terminal::Terminal(const Arguments& arguments)
    : style_{takes_colour(stdout), arguments.verbose},
      diagnostic_style_{takes_colour(stderr), arguments.verbose},
      prints_text_(!arguments.quiet && !arguments.json),
      shows_progress_(!arguments.quiet && is_screen(stderr)),
      watcher_([this](std::string_view activity) { show_progress(activity); }, [] { return stop_signal() != 0; }) {
  catch_stop_signals();
  explain_crashes(is_runtime_running, crash_message);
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
  if (!write_all(stdout, text)) fail("cannot write to standard output: {}", last_error());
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

std::string error_text(std::string_view message) {
  std::string text = "onnxfit: " + Style{takes_colour(stderr)}.bad("error:") + " ";
  for (size_t begin = 0; begin < message.size();) {
    const size_t end = std::min(message.find('\n', begin), message.size());
    text += printable(message.substr(begin, end - begin)) + "\n";
    begin = end + 1;
  }
  return text;
}

}  // namespace onnxfit::cli
