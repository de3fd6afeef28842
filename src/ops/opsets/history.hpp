#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/op_id.hpp"

namespace onnxfit {

/// An attribute that a later opset turned into an input.
struct MovedAttribute {
  enum class Form : uint8_t { int_list, int_as_list, int_scalar, float_list, like_data, float_scalar };

  OpSet ops;
  std::string_view name;
  size_t slot;
  /// The first opset in which it is an input.
  int since;
  Form form;
};

std::span<const MovedAttribute> moved_attributes();

}  // namespace onnxfit
