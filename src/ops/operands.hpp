#pragma once

#include <optional>
#include <vector>

#include "ir/node.hpp"

// Reading what inference knows about an operand. A null value is an omitted operand: nothing is known.
namespace onnxfit {

const Shape* shape_of(const Value* value);
/// The elements of a known list, such as axes or pads.
std::optional<Ints> known_ints(const Value* value);
/// The same for a list that may hold dynamic sizes.
std::optional<std::vector<Dim>> known_dims(const Value* value);
/// The number of elements of a vector that describes a shape.
std::optional<size_t> list_length(const Value* value);
/// Whether an optional list is omitted or has no elements.
bool is_absent(const Value* value);

/// Normalises each axis. Throws `Error` on one that is out of range or repeated.
Ints normal_axes(Ints axes, int64_t rank);
Shape unknown_shape(size_t rank);

// The part that a tensor plays for a node, as runtimes see it.

/// A constant that a runtime reads while it builds its network, and never holds as a tensor of
/// the node's own type: Reshape's shape, axes, pads, scales, indices.
bool is_parameter(const Node& node, size_t slot);

/// A float operand that is neither that nor a single bound: what a quantizer gives a scale.
bool is_float_data(const Node& node, size_t slot);

}  // namespace onnxfit
