#pragma once

#include <array>
#include <string_view>

// Has `standard_op_names`, sorted. The build generates it with the table of ir/schema.hpp.
#include "standard_op_names.hpp"

namespace onnxfit {

/// The operators outside ONNX's own domains that the source may name.
inline constexpr auto other_op_names = std::to_array<std::string_view>({
// clang-format off
    // The build generates it from the records of ops/families/contrib.cpp.
#include "contrib_op_names.inc"
    "qonnx.custom_op.general:BipolarQuant", "qonnx.custom_op.general:Im2Col", "qonnx.custom_op.general:IntQuant",
    "qonnx.custom_op.general:MaxPoolNHWC", "qonnx.custom_op.general:MultiThreshold", "qonnx.custom_op.general:Quant",
    "qonnx.custom_op.general:QuantAvgPool2d", "qonnx.custom_op.general:Trunc",
    "qonnx.custom_op.general:XnorPopcountMatMul",
    "onnx.brevitas:BipolarQuant", "onnx.brevitas:Im2Col", "onnx.brevitas:IntQuant", "onnx.brevitas:MaxPoolNHWC",
    "onnx.brevitas:MultiThreshold", "onnx.brevitas:Quant", "onnx.brevitas:QuantAvgPool2d", "onnx.brevitas:Trunc",
    "onnx.brevitas:XnorPopcountMatMul",
    "finn.custom_op.general:BipolarQuant", "finn.custom_op.general:Im2Col", "finn.custom_op.general:IntQuant",
    "finn.custom_op.general:MaxPoolNHWC", "finn.custom_op.general:MultiThreshold", "finn.custom_op.general:Quant",
    "finn.custom_op.general:QuantAvgPool2d", "finn.custom_op.general:Trunc",
    "finn.custom_op.general:XnorPopcountMatMul",
    "finn:BipolarQuant", "finn:Im2Col", "finn:IntQuant", "finn:MaxPoolNHWC", "finn:MultiThreshold", "finn:Quant",
    "finn:QuantAvgPool2d", "finn:Trunc", "finn:XnorPopcountMatMul",
    // clang-format on
});

}  // namespace onnxfit
