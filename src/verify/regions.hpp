#pragma once

#include <optional>
#include <string>
#include <vector>

#include "verify/model_pair.hpp"

namespace onnxfit::verification {

/// What the two sides compute in different ways, as two models with the same interface. The original's inputs carry
/// the ranges that inference gives them, since a rewrite may rest on those.
struct Region {
  FileModel original;
  FileModel fitted;
  /// What it gives is an output, or is read by a node that did not change. So its name must have kept its meaning.
  bool is_binding = false;
};

/// The regions outside of which the two sides have the same nodes. Nothing if inference refuses either side.
std::optional<std::vector<Region>> rewritten_regions(const ModelPair& pair);

}  // namespace onnxfit::verification
