#pragma once

#include <string_view>

#include "ir/node.hpp"
#include "ops/geometry.hpp"

// The operators of QONNX and FINN, which ONNX's schemas do not cover.
namespace onnxfit {

inline constexpr std::string_view qonnx_domain = "qonnx.custom_op.general";

/// The operator's bare name, under any domain that QONNX has used; empty for other operators.
/// IntQuant is Quant.
std::string_view qonnx_op(const Node& node);

/// Every spelling of those operators, as in `Node::op`.
Strings qonnx_op_names();

/// The window of Im2Col, MaxPoolNHWC or QuantAvgPool2d. Throws `Error` on nonsense.
Window qonnx_window(const Node& node);

/// The bits that QuantAvgPool2d drops from each sum.
int qonnx_pool_shift(const Node& node);

/// The axis that holds the channels of a QONNX node's first input, whose rank is given.
int64_t qonnx_channel_axis(const Node& node, int64_t rank);

}  // namespace onnxfit
