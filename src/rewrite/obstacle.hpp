#pragma once

#include <string>
#include <vector>

#include "ir/attribute.hpp"

namespace onnxfit {

/// A node that the target cannot run and that no rewrite makes legal.
struct Obstacle {
  /// A rewrite that was tried.
  struct Route {
    std::string rule;
    /// "needs Exp: the operator is denied", or the rule's own reason to decline.
    std::string blocked_by;
  };

  /// Empty if the fault is not a node's.
  std::string op;
  /// The user's nodes that it stands for.
  Strings nodes;
  /// As in `Legality`.
  std::string need;
  std::string found;
  std::vector<Route> routes;
  /// It refuses the whole model: no rule applies, no host takes it, and `found` is the advice.
  bool is_final = false;
};

}  // namespace onnxfit
