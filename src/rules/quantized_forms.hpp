#pragma once

#include <string_view>

#include "quant/regions.hpp"

// Exact changes to a QDQ group, such as to one operator on codes and back. Rules turn the QLinear operators into
// groups.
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

inline constexpr std::string_view restore_relu_rule = "restore-relu";
/// A quantizer from 0 up stands for a Relu, or to 6 for a Relu6, which a compiler may lose when it fuses across it.
/// This puts that operator, as a group of its own, before the node that reads such data.
bool restore_relu(Node& node, const NodeTest& wanted);

}  // namespace onnxfit
