#pragma once

#include <string>
#include <vector>

#include "numerics/instrument.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit::verification {

using Models = std::vector<const FileModel*>;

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
