#pragma once

#include <map>
#include <string>

#include "io/arrays.hpp"
#include "partition/plan.hpp"

namespace onnxfit {

/// Those of the inputs that are state.
Strings fed_state(const Plan& plan, const NamedTensors& inputs);

/// The plan's `state`, from one run to the next. Not thread-safe.
class CarriedState {
 public:
  /// Adds the state that `inputs` omits: what the last run gave, or zeros.
  /// Throws `Error` if that is a cache that has lost entries, or if its size is unknown.
  [[nodiscard]] NamedTensors complete(const Plan& plan, NamedTensors inputs) const;
  /// After a run that was `fed` this state.
  void keep(const Plan& plan, const Strings& fed, const NamedTensors& outputs);
  void reset() { held_.clear(); }

 private:
  struct Held {
    /// In the model's own layout.
    Tensor tensor;
    /// What was appended to a cache since it was empty, or since the caller fed it.
    int64_t entries = 0;
  };

  std::map<std::string, Held> held_;
};

}  // namespace onnxfit
