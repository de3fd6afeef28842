#pragma once

#include <string>
#include <vector>

#include "confirm/test_case.hpp"

namespace onnxfit::confirm {

/// Nodes of one graph, in topological order.
using Nodes = std::vector<Node*>;

/// Some nodes of a canonical model, or of one of its bodies, as a model of their own.
/// The test case's node is the last of them.
TestCase cut_piece(const CanonicalModel& model, const Nodes& nodes, int opset);

/// `node`, after those of its ancestors in `among` that are at most `depth` steps away.
Nodes with_ancestors(Node& node, const Nodes& among, int depth);

/// Equal for nodes that differ only in their names and weights, and in what is around them.
std::string signature_key(const Node& node);

/// The single node of a test case with one thing changed at a time: its opset, an attribute or an operand.
std::vector<TestCase> near_misses(const TestCase& single, int oldest);

}  // namespace onnxfit::confirm
