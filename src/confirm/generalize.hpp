#pragma once

#include <vector>

#include "confirm/learned_profile.hpp"
#include "confirm/narrow.hpp"

namespace onnxfit::confirm {

/// Limits on all operators that would explain the refusal: a plain operator, which is otherwise
/// accepted, is refused at the culprit's rank, with its type, or with a dynamic size.
std::vector<Constraint> general_constraints(Observations& observations, const Culprit& culprit);

/// What to avoid, after trying similar nodes. Where several nodes are refused only together, avoiding any
/// one of the constraints will do. `model` holds the culprit's nodes, and `oldest` is the target's first opset.
std::vector<Constraint> operator_constraints(Observations& observations, const CanonicalModel& model,
                                             const Culprit& culprit, int oldest);

}  // namespace onnxfit::confirm
