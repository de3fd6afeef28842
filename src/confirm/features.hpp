#pragma once

#include <string>
#include <vector>

#include "ir/node.hpp"

namespace onnxfit::confirm {

/// Something about a node that a runtime may be picky about, as an expression of the profile language.
struct Feature {
  std::string expression;
  /// How unlikely it is to be the reason for a refusal: 1 for the usual suspects.
  double weight = 1;
  /// A runtime that refuses one value is likely to refuse all beyond it.
  bool is_size = false;
  bool may_be_absent = false;
};

/// These have limits of their own in a profile.
inline constexpr std::string_view highest_rank = "max([max(t.rank for t in inputs), max(t.rank for t in outputs)])";
inline constexpr std::string_view all_static = "all(t.static for t in data_inputs) and output.static";

/// What those limits see of a node.
int highest_rank_of(const Node& node);
bool is_static(const Node& node);
std::vector<const Value*> tensors_of(const Node& node);

/// Some may not be valid for the node's operator.
std::vector<Feature> features_of(const Node& node);

}  // namespace onnxfit::confirm
