#pragma once

#include <functional>
#include <string>

#include "referee/referee.hpp"
#include "referee/specimen.hpp"

namespace onnxfit::referee {

/// A plain model that the command accepts. Without one, its refusals say nothing.
struct Control {
  std::string op;
  int opset = 0;
  /// It has the opset and IR version that were asked for.
  bool as_asked = false;
};

/// As written.
Model control_model(const std::string& op, int opset);
/// Throws `Error` for a command that refuses everything.
Control find_control(Referee& referee, int opset, int64_t ir_version);
/// The opsets at which the control is accepted, each with the oldest IR version that holds it.
OpsetRange accepted_opsets(Referee& referee, const Control& control);

/// The farthest number from `good` towards `limit` that `works`, if those that do are in one stretch.
int farthest(int good, int limit, const std::function<bool(int)>& works);

}  // namespace onnxfit::referee
