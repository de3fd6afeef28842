#pragma once

#include <string>

#include "target/target.hpp"

// Keys by which the planner tells illegal nodes apart. A plan is checked when it is carried out,
// so a key that overlooks a difference can cost a rewrite, but never make a wrong one.
namespace onnxfit {

/// What a lowering rule may read, except for the elements of weights and the exact bounds of floats.
std::string signature(const Node& node, const Legality& legality);
/// The same without sizes above 1, bounds and float constants. One chain of rules tends to suit all kin.
std::string kinship(const Node& node, const Legality& legality);

}  // namespace onnxfit
