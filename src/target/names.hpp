#pragma once

#include <string>
#include <string_view>

#include "ir/model.hpp"

// Names as users type them. Each function throws `Error`, with a suggestion, for one that it does not know.
namespace onnxfit {

/// The qualified operator, as in `Node::op`. A bare name may be one of ONNX's, of any domain, or
/// one that `model` uses. A qualified name in a domain that ONNX does not define is taken on trust.
std::string resolve_op(std::string_view typed, const Model* model = nullptr);

DType resolve_dtype(std::string_view typed);

}  // namespace onnxfit
