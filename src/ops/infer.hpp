#pragma once

#include "ir/graph.hpp"
#include "ir/schema.hpp"

namespace onnxfit {

/// Derives the `Facts` of a canonical node's outputs, and of its bodies, from its operands'.
/// The outputs of an operator that onnxfit does not know keep the types that their file declares.
/// Throws `Error`, naming the node, if it cannot work on these operands.
void infer(Node& node);
void infer(Graph& graph);

/// Sets the types of the outputs by ONNX's own inference. False if that cannot take the node.
bool ask_libonnx(Node& node);

/// Inference only ever adds to what is known. This drops what was derived for a graph's nodes, for
/// when its inputs change. Element types stay, and so do the declared shapes of custom operators.
void forget_facts(Graph& graph);
void forget_facts(Node& node);

/// Throws `Error` unless the node has every input, output and attribute that `schema` requires, no
/// more operands than it allows, and one element type per type variable.
void check_operands(const Node& node, const Schema& schema);

/// The same but for types, for all nodes in bodies. Inference forgives their faults, since a body may never run, but
/// all later code takes a required operand for granted.
void check_forms_in_bodies(const Graph& graph);

}  // namespace onnxfit
