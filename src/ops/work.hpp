#pragma once

#include "ir/graph.hpp"

// Estimates from inferred shapes.
namespace onnxfit {

// For reports and limits, which must not overstate: a dynamic size counts as 1.
double element_estimate(const Value& value);
double byte_estimate(const Value& value);
/// Of convolutions and matrix products; a body counts once.
double multiply_adds(const Node& node);
double multiply_adds(const Graph& graph);

// For every choice between alternatives, be it of rules or of cuts: each symbol counts as a typical size.
double typical_elements(const Value& value);
double typical_multiply_adds(const Node& node);
/// What writing one element costs, relative to Add.
double effort_of(const Node& node);

}  // namespace onnxfit
