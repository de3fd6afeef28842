#pragma once

#include "ir/graph.hpp"
#include "ir/schema.hpp"

namespace onnxfit {

/// Throws `Error` unless the node has every input, output and attribute that `schema` requires, no
/// more operands than it allows, and one element type per type variable.
void check_operands(const Node& node, const Schema& schema);

/// The same but for types, for all nodes in bodies. Inference forgives their faults, since a body may never run, but
/// all later code takes a required operand for granted.
void check_forms_in_bodies(const Graph& graph);

}  // namespace onnxfit
