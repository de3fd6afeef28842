#pragma once

#include <optional>
#include <vector>

#include "ir/value.hpp"

namespace onnxfit {

/// The elements of a vector that is a constant, or DequantizeLinear of one.
std::optional<std::vector<double>> parameter_values(const Value* vector);

}  // namespace onnxfit
