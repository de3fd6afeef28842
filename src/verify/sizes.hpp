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

}  // namespace onnxfit::verification
