#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/session.hpp"

namespace onnxfit::verification {

using Models = std::vector<const Model*>;

/// Where a chain is opened up.
struct Taps {
  /// Inner tensors that are returned with the outputs.
  Strings watched;
  /// These are returned too, but their readers get the tensor here instead, so that an error
  /// cannot travel past them.
  NamedTensors forced;
  /// For a single model: drops what the watched tensors do not need.
  bool nothing_else = false;
};

/// Models that run in order and pass tensors by name, without ONNX Runtime's optimiser.
class Chain {
 public:
  /// Random operators are seeded by their output's name, or all alike.
  Chain(const Models& models, Taps taps, int threads, bool seed_by_name);

  /// `feeds` and everything computed.
  [[nodiscard]] NamedTensors run(NamedTensors feeds) const;
  void cancel() const;
  /// See `Session::converted_opset`.
  [[nodiscard]] int converted_opset() const;

 private:
  std::vector<Session> sessions_;
  NamedTensors forced_;
};

/// Does each job on a thread of its own, and returns what each threw. Calls `cancel` if they take
/// longer than `seconds`, or if the user interrupts, which is then passed on.
std::vector<std::exception_ptr> side_by_side(const std::vector<std::function<void()>>& jobs,
                                             const std::function<void()>& cancel, std::optional<double> seconds = {});

}  // namespace onnxfit::verification
