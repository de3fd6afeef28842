#pragma once

#include <optional>

#include "confirm/observations.hpp"
#include "confirm/piece.hpp"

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

}  // namespace onnxfit::confirm
