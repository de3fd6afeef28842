#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// A detached replacement for one node. Its graph's inputs stand in for outer values, so building
/// and dropping a patch leaves the outer graph untouched.
struct Patch {
  Graph graph;
  /// The outer value behind each input of `graph`.
  std::vector<Value*> sources;
  /// The node's output slot that each output of `graph` replaces.
  std::vector<size_t> slots;
};

/// Replaces `node` with a patch that was built for it, and erases producers that nothing reads any
/// more. Replaced values keep their names. Returns the new nodes in order.
/// `rule` goes into their origins, and must have static lifetime.
std::vector<Node*> commit(const Patch& patch, Node& node, std::string_view rule);

// What committing a patch would do, for those who decide whether to.

/// The node, then the producers that nothing would read any more.
std::vector<Node*> replaced_nodes(const Patch& patch, Node& node);

/// Whether the patch only passes on a value that cannot take the name of the model output it
/// replaces, so that an Identity must stand in.
bool needs_identity(const Patch& patch, const Node& node);

}  // namespace onnxfit
