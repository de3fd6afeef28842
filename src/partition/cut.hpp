#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"
#include "partition/node_table.hpp"
#include "partition/partition.hpp"

namespace onnxfit {

/// Each name is a node's or a tensor's. The part between begins with a start node, or just after a
/// start tensor, and finishes with an end node or tensor. An empty list is the model's own edge.
struct CutPoints {
  Strings start;
  Strings end;
};

/// The parts before (host), between (device) and after (host), less the empty ones, of a model as
/// written. Nodes are untouched, but tensors between the parts get the types that they have in
/// `imported`, which is `lift(written)`. Continue with `make_plan` and `extract_stage` on `written`.
/// Throws `Error` for a name that cannot be cut at, and for a cut that misses a branch.
Partition cut(FileModel& written, const CanonicalModel& imported, const CutPoints& points);

/// A name that the user gave: a node of the main graph, or else a tensor.
struct CutPoint {
  std::string name;
  int node = no_index;
  Value* tensor = nullptr;
};

/// Throws `Error`, with an explanation or a suggestion, for a name that cannot be cut at.
std::vector<CutPoint> find_cut_points(const Model& model, const NodeTable& table, const Strings& names);

}  // namespace onnxfit
