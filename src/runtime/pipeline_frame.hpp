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
  /// The plan must outlive the frame.
  Frame(const Plan& plan, const NamedTensors& defaults, const NamedTensors& inputs);

  /// The tensors for these ports, in the ports' layouts.
  [[nodiscard]] NamedTensors take(const std::vector<Port>& ports) const;
  void give(const std::vector<Port>& ports, const NamedTensors& tensors);
  void drop(const Strings& names);
  /// The plan that it runs by.
  [[nodiscard]] const Plan& plan() const { return *plan_; }

  /// It has been through all its stages.
  bool is_finished = false;

 private:
  struct Held {
    Tensor tensor;
    Layout layout;
  };

  const Plan* plan_;
  std::map<std::string, Held> held_;
};

}  // namespace onnxfit
