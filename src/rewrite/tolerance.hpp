#pragma once

#include "ir/node.hpp"

namespace onnxfit {

/// The absolute error in a node's result that does no more harm than a small relative one: 0 for most nodes.
/// It is positive where the result stays away from 0, or where all its readers hide small values, as 1 + x and
/// Exp(x) do. It takes few values, so that equal nodes still share plans.
///
/// For a node in a patch, `at_outputs` is the tolerance of the node that the patch replaces.
double absolute_tolerance(const Node& node, double at_outputs = 0);

}  // namespace onnxfit
