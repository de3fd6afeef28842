#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/arrays.hpp"
#include "ir/graph.hpp"

namespace onnxfit::verification {

using InputShapes = std::map<std::string, Ints>;

enum class SizeKind : uint8_t {
  /// One item of a size that most models take.
  usual,
  /// A batch of odd sizes, unlike each other, to expose a size that was assumed or mixed up.
  odd,
};

/// Shapes to try for a graph's inputs, the most telling first. A file seldom says which sizes its
/// model takes. `given` fixes some, and `inferred`, the imported graph, others.
std::vector<InputShapes> candidate_shapes(const Graph& graph, const Graph& inferred, const NamedTensors& given,
                                          SizeKind kind);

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
