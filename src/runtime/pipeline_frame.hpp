#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/arrays.hpp"
#include "partition/plan.hpp"

namespace onnxfit {

/// The tensors of one run, on their way through the stages.
class Frame {
 public:
  /// Throws `Error` naming an input that is missing, unknown, or of the wrong type or shape.
  Frame(const Plan& plan, const NamedTensors& defaults, const NamedTensors& inputs);

  /// The tensors for these ports, in the ports' layouts.
  [[nodiscard]] NamedTensors take(const std::vector<Port>& ports) const;
  void give(const std::vector<Port>& ports, const NamedTensors& tensors);
  void drop(const Strings& names);

 private:
  struct Held {
    Tensor tensor;
    Layout layout;
  };

  std::map<std::string, Held> held_;
};

}  // namespace onnxfit
