#pragma once

#include <string>
#include <vector>

#include "runtime/isolated_session.hpp"

namespace onnxfit::verification {

using Models = std::vector<const FileModel*>;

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

/// The results of a graph's nodes, in order, and those inside its Ifs that are float32 and have a name of their own.
/// One in a branch that is not taken comes back empty.
std::vector<Value*> tappable_values(const Graph& graph);

/// Models that run in order and pass tensors by name, without ONNX Runtime's optimiser.
class Chain {
 public:
  /// Random operators are seeded by their output's name, or all alike.
  Chain(const Models& models, Taps taps, int threads, bool seed_by_name);

  /// `feeds` and everything computed. The limits hold for each model.
  [[nodiscard]] NamedTensors run(NamedTensors feeds, const RunLimits& limits = {}, MemoryUse* use = nullptr) const;
  /// See `Session::converted_opset`.
  [[nodiscard]] int converted_opset() const;

 private:
  std::vector<IsolatedSession> sessions_;
  NamedTensors forced_;
};

}  // namespace onnxfit::verification
