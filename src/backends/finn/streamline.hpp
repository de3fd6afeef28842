#pragma once

#include <vector>

#include "backends/finn/circuit.hpp"
#include "backends/finn/thresholds.hpp"
#include "ir/model.hpp"
#include "rewrite/obstacle.hpp"

namespace onnxfit::finn {

/// A tensor of the user's model that the host reads from a stream.
struct Exit {
  const Value* tensor = nullptr;
  Stream* stream = nullptr;
  /// As in `View`.
  int64_t stride = 1;
  Origin origin;
};

/// A model in three parts: the host's nodes before the streams, the streams, and its nodes after them.
struct Design {
  std::vector<const Node*> head;
  Circuit circuit;
  std::vector<Exit> exits;
  std::vector<const Node*> tail;

  std::vector<Obstacle> obstacles;
  Strings notes;
};

/// Walks a model with static shapes and folded parameters once, describing each tensor as a `Signal`.
/// The result points into the model.
Design streamline(const CanonicalModel& model, JoinBudget budget, Abilities abilities);

}  // namespace onnxfit::finn
