#pragma once

// Some runtimes miscompute a node only because they fuse it with its producer, or change a constant that
// others read too. A Reshape that changes nothing, or a copy of the constant, keeps them apart.

#include <string_view>

#include "ir/node.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// Stands among a node's rules and the counts of applied ones.
inline constexpr std::string_view separation_name = "keep-apart";

/// Whether `separate` would make the node legal. The graph is changed and restored.
bool is_separable(const Node& node, const Legality& legality, const Target& target, int opset);

/// Separates the node from as few operands as will make it legal, or changes nothing and returns false.
bool separate(Node& node, const Target& target, int opset);

}  // namespace onnxfit
