#pragma once

#include <optional>
#include <vector>

#include "ir/value.hpp"

namespace onnxfit {

/// The elements of a constant, or of DequantizeLinear of one, if they all lie along its first axis.
std::optional<std::vector<double>> parameter_values(const Value* vector);

}  // namespace onnxfit
