#pragma once

#include <vector>

#include "verify/sizes.hpp"

namespace onnxfit::verification {

/// Shapes that test the same thing. The first that the original accepts is enough.
struct Alternatives {
  std::vector<InputShapes> shapes;
  bool are_long = false;
};

/// The sizes at which an assumption breaks: 1, 2, unequal under one name, 0, and long. Each is `usual` with a few
/// dynamic axes changed. A long size is at most `growth` times the usual one, unless it is the length of a table in
/// `inferred`, such as one of positions.
std::vector<Alternatives> edge_sizes(const Graph& graph, const Graph& inferred, const InputShapes& usual,
                                     double growth);

/// `shapes` with each dynamic axis but the batch an eighth and a quarter longer; nothing if there is no such axis.
std::vector<InputShapes> slightly_longer(const Graph& graph, const InputShapes& shapes);

}  // namespace onnxfit::verification
