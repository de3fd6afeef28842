#pragma once

#include <vector>

#include "rewrite/patch.hpp"

// What committing a patch would do, for those who decide whether to.
namespace onnxfit {

/// The node, then the producers that nothing would read any more.
std::vector<Node*> replaced_nodes(const Patch& patch, Node& node);

/// Whether the patch only passes on a value that cannot take the name of the model output it
/// replaces, so that an Identity must stand in.
bool needs_identity(const Patch& patch, const Node& node);

}  // namespace onnxfit
