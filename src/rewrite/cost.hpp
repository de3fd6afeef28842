#pragma once

#include "ir/node.hpp"

namespace onnxfit {

/// A rough, positive price for running a node, in units of one element written. It only has to
/// rank alternatives: dispatch, memory traffic, arithmetic and the weights that the file must hold.
double node_cost(const Node& node);

}  // namespace onnxfit
