// What a target refuses at a device stage's edge, where there may be no node to blame.
#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"
#include "rewrite/obstacle.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// Why this tensor cannot enter or leave the device, or "" if it can.
std::string edge_fault(const Graph& graph, const Value& value, const Target& target);

/// For the model as one device stage.
std::vector<Obstacle> edge_obstacles(const CanonicalModel& model, const Target& target);

}  // namespace onnxfit
