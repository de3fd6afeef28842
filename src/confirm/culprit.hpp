#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "confirm/learned_profile.hpp"
#include "confirm/observations.hpp"
#include "confirm/piece.hpp"
#include "ir/model.hpp"

// From a refusal to its cause: the nodes at fault, the constraints that they break, and a model that shows it.
namespace onnxfit::confirm {

/// Nodes that a command refuses together, and accepts without any one of them.
struct Culprit {
  /// In the model that was searched. The last is where the refusals begin.
  Nodes nodes;
  /// The nodes among which they were found: a stage's, or a body's.
  Nodes among;
  TestCase piece;
  Answer answer;
};

/// Narrows the refusal of some nodes of a canonical model. Nothing if no piece of them is refused.
std::optional<Culprit> narrow(Observations& observations, const CanonicalModel& model, Nodes nodes, int opset,
                              const Answer& refusal);

/// Limits on all operators that would explain the refusal: a plain operator, which is otherwise
/// accepted, is refused at the culprit's rank, with its type, or with a dynamic size.
std::vector<Constraint> general_constraints(Observations& observations, const Culprit& culprit);

/// What to avoid, after trying similar nodes. Where several nodes are refused only together, avoiding any
/// one of the constraints will do. `model` holds the culprit's nodes, and `oldest` is the target's first opset.
std::vector<Constraint> operator_constraints(Observations& observations, const CanonicalModel& model,
                                             const Culprit& culprit, int oldest);

/// A model that shows a fault, fit to be sent to the compiler's vendor.
struct Reproducer {
  FileModel model;
  /// Some weights are the user's own, because the fault went away without them.
  bool real_weights = false;
};

/// Drops the metadata of a model as written, and makes up its weights, as far as `still_fails` holds.
Reproducer make_reproducer(const FileModel& written, const std::function<bool(const FileModel&)>& still_fails);

}  // namespace onnxfit::confirm
