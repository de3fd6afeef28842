#pragma once

#include "ir/graph.hpp"

// Estimates from inferred shapes. A dynamic size counts as 1.
namespace onnxfit {

double element_estimate(const Value& value);
double byte_estimate(const Value& value);
/// Of convolutions and matrix products; a body counts once.
double multiply_adds(const Node& node);
double multiply_adds(const Graph& graph);

}  // namespace onnxfit
