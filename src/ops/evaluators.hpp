#pragma once

#include <optional>
#include <vector>

#include "ir/node.hpp"

// The two halves of `evaluate_builtin`. Each gives nothing for a node that it does not cover.
namespace onnxfit {

std::optional<std::vector<Tensor>> evaluate_movement(const Node& node);
std::optional<Tensor> evaluate_arithmetic(const Node& node);

}  // namespace onnxfit
