#pragma once

#include "ir/node.hpp"

namespace onnxfit {

/// One tensor in, each element mapped by itself: Relu, Cast, Clip with its scalar bounds.
bool is_unary_elementwise(const Node& node);
/// Element by element over inputs that broadcast: Add, Less, Where, PRelu, Max.
bool is_broadcasting(const Node& node);
/// The ten Reduce operators.
bool is_reduction(const Node& node);
/// Keeps the elements and their order: Reshape, Flatten, Squeeze, Unsqueeze, Identity.
bool is_view(const Node& node);
/// Selects or rearranges elements of its data without arithmetic. Views are among them.
bool is_data_movement(const Node& node);
/// A convolution or a matrix product in any guise, or a node whose bodies hold one.
bool is_heavy(const Node& node);
/// May give other results for the same inputs, so it is never folded or merged.
bool is_random(const Node& node);

}  // namespace onnxfit
