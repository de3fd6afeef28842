#pragma once

#include <string>
#include <vector>

#include "partition/node_table.hpp"
#include "partition/partition.hpp"

namespace onnxfit {

/// All of a graph as one stage, with the graph's exact interface.
Stage whole_stage(const Graph& graph, Place place);

/// Works out the nodes and the interface of each stage, and drops the empty ones. `stage_of` gives
/// each node's index into `places`; a node with `no_index` is copied to the stages that need it.
std::vector<Stage> assemble_stages(const NodeTable& table, const std::vector<int>& stage_of,
                                   const std::vector<Place>& places);

/// Warns of tensors of unknown rank between stages, which ONNX's checker does not accept.
void note_unknown_ranks(Partition& partition);

/// The nodes that read a stage's inputs, each once.
std::vector<const Node*> first_nodes(const Stage& stage);

/// "Conv 'stem'", with the operator and the name that the user's file has.
std::string user_label(const Model& model, const Node& node);

}  // namespace onnxfit
