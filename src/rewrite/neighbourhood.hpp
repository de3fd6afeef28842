#pragma once

#include <memory>

#include "ir/graph.hpp"

namespace onnxfit {

/// A copy of a node with those just before and after it, to try rewrites on.
struct Neighbourhood {
  std::unique_ptr<Graph> graph;
  Node* node = nullptr;
};
Neighbourhood copy_neighbourhood(const Node& node);

}  // namespace onnxfit
