#pragma once

#include "graph/node.hpp"
#include "graph/schema.hpp"

namespace onnxfit {

/// Throws `Error` unless the node has every input, output and attribute that `schema` requires, no
/// more operands than it allows, and one element type per type variable.
void check_operands(const Node& node, const Schema& schema);

}  // namespace onnxfit
