#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

// What a runtime's optimiser makes of neighbouring nodes, before the target sees them. The patterns are those of ONNX
// Runtime's basic level. Matching too much costs a Reshape, and matching too little costs a partition.
namespace onnxfit {

/// The one node that replaces a pattern.
struct FusedNode {
  struct Operand {
    Type type;
    /// Absent unless it is a constant.
    std::optional<Tensor> elements;
  };

  OpId op;
  std::vector<Operand> inputs;
  Attributes attributes;
  Type result;
  /// How its results differ from the pattern's; empty if they do not.
  std::string_view difference;

  /// Builds it in an empty graph.
  const Node& add_to(Graph& graph) const;
};

struct Fusion {
  std::string_view name;
  /// Nothing unless a pattern ends at `last`.
  std::optional<FusedNode> (*match)(const Node& last, int opset);
};

/// docs/profiles.md lists them all.
std::span<const Fusion> known_fusions();

}  // namespace onnxfit
