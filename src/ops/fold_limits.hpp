#pragma once

#include <string>

#include "ir/node.hpp"

namespace onnxfit {

/// Why the results of a node with known inputs are too large to compute. Empty if they are not.
std::string passed_fold_limit(const Node& node);

}  // namespace onnxfit
