#include "base/progress.hpp"

#include <utility>

#include "onnxfit/error.hpp"

namespace onnxfit {
namespace {

thread_local Watcher* current = nullptr;

}  // namespace

Watcher::Watcher(std::function<void(std::string_view)> on_progress, std::function<bool()> should_stop)
    : on_progress_(std::move(on_progress)), should_stop_(std::move(should_stop)), previous_(current) {
  current = this;
}

Watcher::~Watcher() { current = previous_; }

void report_progress(std::string_view activity) {
  checkpoint();
  if (current && current->on_progress_) current->on_progress_(activity);
}

void checkpoint() {
  if (current && current->should_stop_ && current->should_stop_()) throw Interrupted();
}

}  // namespace onnxfit
