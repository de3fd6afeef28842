#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/session.hpp"

namespace onnxfit {

/// A process in which ONNX Runtime runs for this thread. Its kernels trust their indices and sizes, so that unsuitable
/// data makes them crash or hang. The process starts on first use, and again after a crash.
class Worker;

/// The thread's worker, which ends with its last handle. Hold one to keep it between sessions.
std::shared_ptr<Worker> thread_worker();

/// ONNX Runtime crashed, or was stopped at a time limit. The worker has to start again.
class RunAborted : public Error {
 public:
  RunAborted(const std::string& message, bool after_time_limit) : Error(message), timed_out(after_time_limit) {}

  bool timed_out;
};

/// A run passed `RunLimits::bytes`.
class OverMemoryLimit : public Error {
 public:
  using Error::Error;
};

struct RunLimits {
  /// The tensors that the run computes and holds at one time.
  size_t bytes = SIZE_MAX;
  std::optional<double> seconds;
};

/// In bytes, without inputs and weights.
struct MemoryUse {
  size_t allocated = 0;
  size_t peak = 0;
};

/// A `Session` in the worker of the thread that makes and uses it.
class IsolatedSession {
 public:
  /// A model in either form, on the CPU and without the optimiser.
  explicit IsolatedSession(const FileModel& model, int threads = 1);
  IsolatedSession(const FileModel& model, const SessionOptions& options);
  IsolatedSession(IsolatedSession&& other) noexcept;
  IsolatedSession& operator=(IsolatedSession&& other) noexcept;
  ~IsolatedSession();

  /// See `Session::run`. Adds to `use`, if there is one.
  [[nodiscard]] NamedTensors run(const NamedTensors& tensors, const RunLimits& limits = {},
                                 MemoryUse* use = nullptr) const;
  /// See `Session::converted_opset`.
  [[nodiscard]] int converted_opset() const;
  [[nodiscard]] const Placement& placement() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// An `Evaluator` on ONNX Runtime.
std::optional<std::vector<Tensor>> evaluate_on_runtime(const CanonicalModel& model);

}  // namespace onnxfit
