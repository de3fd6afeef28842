#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"
#include "partition/node_table.hpp"

namespace onnxfit {

/// A name that the user gave: a node of the main graph, or else a tensor.
struct CutPoint {
  std::string name;
  int node = NodeTable::none;
  Value* tensor = nullptr;
};

/// Throws `Error`, with an explanation or a suggestion, for a name that cannot be cut at.
std::vector<CutPoint> find_cut_points(const Model& model, const NodeTable& table, const Strings& names);

}  // namespace onnxfit
