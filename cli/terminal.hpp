#pragma once

#include <string>
#include <string_view>

#include "arguments.hpp"
#include "base/progress.hpp"
#include "platform/terminal.hpp"
#include "report/style.hpp"

namespace onnxfit::cli {

/// Results go to standard output; diagnostics and progress to standard error.
/// While it lives, Ctrl-C stops the work at the next checkpoint, and a second one at once.
class Terminal {
 public:
  explicit Terminal(const Arguments& arguments);
  ~Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;

  [[nodiscard]] const Style& style() const { return style_; }
  [[nodiscard]] const Style& diagnostic_style() const { return diagnostic_style_; }

  [[nodiscard]] bool shows_progress() const { return shows_progress_; }

  /// Text for people, which --quiet and --json leave out.
  void print(std::string_view text);
  void print_json(std::string_view json);
  void print_diagnostic(std::string_view text);

 private:
  void show_progress(std::string_view activity);
  void clear_progress();
  void write_result(std::string_view text);

  Style style_;
  Style diagnostic_style_;
  bool prints_text_;
  bool shows_progress_;
  bool progress_on_screen_ = false;
  Watcher watcher_;
};

/// "onnxfit: error: ...", with a newline.
std::string error_text(std::string_view message);

}  // namespace onnxfit::cli
