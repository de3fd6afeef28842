#pragma once

#include <vector>

#include "partition/partition.hpp"

namespace onnxfit {

/// How a model falls apart when the device takes every node that it can run, as runtimes do.
struct Fragmentation {
  /// The fewest device partitions possible.
  size_t partitions = 0;
  /// For each group: how many partitions fewer there would be if the device ran its nodes too.
  /// Where blockers stand side by side, so that removing one alone gains nothing, it is the number
  /// of partitions that the group would add if it were the only blocker.
  std::vector<size_t> costs;
};

/// `groups` are nodes that the device does not run. One inside a body stands for its outermost node.
Fragmentation blocker_costs(const Model& model, const RunsOnDevice& runs_on_device,
                            const std::vector<std::vector<const Node*>>& groups);

}  // namespace onnxfit
