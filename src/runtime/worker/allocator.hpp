#pragma once

#include <cstddef>

/// The allocator of the worker's tensors. It tells what a run really takes, which inference cannot where sizes depend
/// on data, and it stops a run that takes too much.
namespace onnxfit::worker {

/// Makes all later sessions of this process use it. Throws `Error` if ONNX Runtime does not load.
void install_allocator();

/// Measures one run, and bounds what it holds at a time.
class MeteredRun {
 public:
  explicit MeteredRun(size_t limit);
  ~MeteredRun();
  MeteredRun(const MeteredRun&) = delete;
  MeteredRun& operator=(const MeteredRun&) = delete;

  /// In all, freed blocks included.
  [[nodiscard]] size_t allocated() const;
  [[nodiscard]] size_t peak() const;
  [[nodiscard]] bool passed_limit() const;

 private:
  size_t held_before_;
};

}  // namespace onnxfit::worker
