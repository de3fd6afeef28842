#pragma once

#include <string_view>

#include "quant/regions.hpp"

// From a QDQ group to one operator on codes, and back. Rules turn the QLinear operators into groups.
namespace onnxfit {

inline constexpr std::string_view group_as_qlinear_rule = "group-as-qlinear";
inline constexpr std::string_view select_codes_rule = "select-codes";
inline constexpr std::string_view select_reals_rule = "select-reals";

/// Replaces a node and its group with the QLinear operator, if there is one for its parameters and it is `wanted`.
bool group_as_qlinear(Node& node, const NodeTest& wanted);
/// The same for a node that only selects elements and whose group has one encoding: it then selects the codes.
bool select_codes(Node& node, const NodeTest& wanted);
/// The reverse: makes a group of a node that selects codes, if it is `wanted` there.
bool select_reals(Node& node, const NodeTest& wanted);

}  // namespace onnxfit
