#pragma once

#include <functional>

#include "confirm/external_compiler.hpp"
#include "confirm/test_case.hpp"

namespace onnxfit::confirm {

/// A plain model that the command accepts. Without one, its refusals say nothing.
struct Baseline {
  OpId op;
  int opset = 0;
  /// It has the opset and IR version that were asked for.
  bool as_asked = false;
};

/// As written.
FileModel baseline_model(OpId op, int opset);
/// Throws `Error` for a command that refuses everything.
Baseline find_baseline(ExternalCompiler& compiler, int opset, int64_t ir_version);
/// The opsets at which the baseline is accepted, each with the oldest IR version that holds it.
OpsetRange accepted_opsets(ExternalCompiler& compiler, const Baseline& baseline);

/// The farthest number from `good` towards `limit` that `works`, if those that do are in one stretch.
int farthest(int good, int limit, const std::function<bool(int)>& works);

}  // namespace onnxfit::confirm
