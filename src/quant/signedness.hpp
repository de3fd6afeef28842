#pragma once

#include <functional>
#include <string_view>

#include "ir/graph.hpp"

namespace onnxfit {

inline constexpr std::string_view signedness_rule = "change-signedness";

using NodeTest = std::function<bool(const Node&)>;

/// Changes codes between signed and unsigned types where that leaves fewer nodes `refused`. Returns how many regions
/// changed: see quant/regions.hpp.
size_t choose_signedness(Graph& graph, const NodeTest& refused);

}  // namespace onnxfit
