#pragma once

#include <cstdint>
#include <vector>

#include "ops/work.hpp"
#include "partition/node_table.hpp"
#include "target/profile.hpp"

namespace onnxfit {

/// What is placed as one: a node, with the QuantizeLinears that follow it.
struct Unit {
  /// Indices into the `NodeTable`. The first is the operator itself.
  std::vector<int> nodes;
  /// The units that must run before it.
  std::vector<int> sources;
  /// The links that it produces.
  std::vector<int> results;
  bool runnable = false;
  bool heavy = false;
};

/// A tensor that passes from one stage to another unless all of its units are in the same stage.
struct Link {
  const Value* value = nullptr;
  /// `no_index` for an input of the model.
  int producer = no_index;
  std::vector<int> readers;
  /// It may neither enter nor leave a device stage.
  bool sealed = false;
  /// Bytes, or a penalty far above any size if it should not pass at all.
  int64_t price = 0;
  bool penalised = false;
};

/// Units in topological order. Dead nodes are in none. Nor are the nodes that every stage copies for
/// itself: those that depend on constants alone, and DequantizeLinears.
struct UnitGraph {
  std::vector<Unit> units;
  std::vector<Link> links;
  /// Nodes that the device could run, but not their QuantizeLinears or DequantizeLinears.
  std::vector<int> kept_with_converters;
};

UnitGraph make_units(const NodeTable& table, std::vector<bool> runnable, const PartitionRules& rules);

double typical_bytes(const Value& value);

/// What one device stage takes, with its launch and the bytes that cross.
double device_seconds(const Costs& costs, double work, double bytes);

/// Whether a file can declare it as an input or an output, and the pipeline can carry it.
bool is_typed_tensor(const Type& type);

}  // namespace onnxfit
