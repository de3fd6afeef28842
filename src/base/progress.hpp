#pragma once

#include <functional>
#include <string_view>

namespace onnxfit {

/// How a front end follows and stops long work. It applies to its own thread while it lives.
class Watcher {
 public:
  Watcher(std::function<void(std::string_view)> on_progress, std::function<bool()> should_stop);
  ~Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

 private:
  friend void report_progress(std::string_view activity);
  friend void checkpoint();

  std::function<void(std::string_view)> on_progress_;
  std::function<bool()> should_stop_;
  Watcher* previous_;
};

/// Names the work that starts now, such as "verifying sample 2 of 3". Also a checkpoint.
void report_progress(std::string_view activity);
/// Throws `Interrupted` if the front end wants to stop. Cheap enough to call for every node.
void checkpoint();

}  // namespace onnxfit
