#pragma once

#include <string_view>

#include "ops/float16.hpp"
#include "ops/traits.hpp"
#include "rewrite/quantized_groups.hpp"
#include "rewrite/rule.hpp"

// Rewrites that keep a model's float32 results, and its values within float16. Their names go into `Origin::rules`.
namespace onnxfit::float16 {

/// It is not bound for the host, and is no part of a QDQ group, which the device computes in integers.
inline bool computes_in_float16(const Node& node) {
  return !node.on_host && !node.is_return() && !has(node, Trait::quantize | Trait::dequantize) && !is_quantized(node);
}

/// For a Softmax whose scores carry a mask beyond float16.
const Rule& finite_mask_rule();

/// For the Sqrt of a mean or a sum of squares.
const Rule& scaled_squares_rule();
/// Whether it is such a Sqrt, whose squares may overflow or vanish. Without measured ranges, the graph must rule that
/// out.
bool has_hazardous_squares(const Node& node, const Ranges& ranges);

/// For a Div whose divisor is kept from 0 by an epsilon that float16 rounds to 0.
const Rule& surviving_epsilon_rule();
/// Whether it is such a Div, and the divisor may come near its epsilon.
bool has_vanishing_epsilon(const Node& node, const Ranges& ranges);

/// For a BatchNormalization with a variance beyond float16.
const Rule& finite_variance_rule();

/// For an Exp, or an operator that holds one, on a device whose Exp is wrong where it should underflow.
const Rule& clipped_exponent_rule();
/// Whether it is such a node, and neither the graph nor the measured ranges keep its exponent from that.
bool may_underflow_exp(const Node& node, const Ranges& ranges);

inline constexpr std::string_view rescaling_name = "float16-rescale";
/// Holds large tensors of the main graph divided by powers of two, from before the product or sum that makes them until
/// a norm or a small factor takes the scale back. Returns the names that those tensors had.
Strings rescale(Graph& graph, const Ranges& ranges);

}  // namespace onnxfit::float16
