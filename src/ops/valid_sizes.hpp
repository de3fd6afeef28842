#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/node.hpp"

// The sizes of its data at which a canonical node means something.
namespace onnxfit {

/// A size that is multiplied with weights, and the only value that it can have.
std::optional<std::pair<Dim, int64_t>> size_fixed_by_weights(const Node& node);

/// The lengths of a constant that the node looks into, such as a table of positions.
Ints table_lengths(const Node& node);

/// ONNX Runtime runs a few operators on empty or short tensors without an error, and gives a result that means nothing,
/// such as one of another rank. These are the tensors whose sizes tell; none for other operators.
std::vector<Value*> deciding_tensors(const Node& node);
/// What the node does of that kind at these sizes of those tensors, or "".
std::string_view arbitrary_result(const Node& node, std::vector<Ints> sizes);

}  // namespace onnxfit
