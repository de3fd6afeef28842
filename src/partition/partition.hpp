#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "ir/model.hpp"
#include "target/target.hpp"

namespace onnxfit {

enum class Place : uint8_t { host, device };

/// Nodes of a model's main graph that run together.
struct Stage {
  Place place = Place::host;
  /// In topological order. A node that depends on constants alone may be in several stages.
  std::vector<Node*> nodes;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
};

struct Partition {
  /// In running order. Together they give every output of the model.
  std::vector<Stage> stages;
  /// Why work that the device could run is on the host, in the user's terms.
  Strings notes;

  [[nodiscard]] size_t device_stage_count() const;
};

struct PartitionOptions {
  /// Without a host, everything is one device stage.
  bool host_fallback = true;
  std::optional<int> max_device_stages;
  /// Keeps all that it can on the device, even where quantization would hurt.
  bool maximal_cut = false;
  /// Ranges seen on the user's samples, by tensor name. May be empty.
  std::map<std::string, Range> observed_ranges;
};

using RunsOnDevice = std::function<bool(const Node&)>;

/// Splits a canonical model into the fewest device stages, then the fewest in all, with the cheapest
/// crossings among those. Convolutions and matrix products that the device can run stay there;
/// lighter nodes go to the host when that saves a stage or bytes.
Partition partition(const Model& model, const Target& target, const RunsOnDevice& runs_on_device,
                    const PartitionOptions& options);

/// The decoding tail that a device which quantizes should leave to the host: see tail.hpp.
struct HostTail {
  std::unordered_set<const Node*> nodes;
  /// The arithmetic with which it begins. Clean-up must not fold that into the last layers,
  /// which would carry the tail's ranges, and its names, onto the device.
  std::vector<Node*> entries;
  std::string note;
};
HostTail host_tail(const Model& model, const Target& target, const PartitionOptions& options);

/// One stage as a model of its own, in the form of `model`, with only its own constants.
Model copy_stage(const Model& model, const Stage& stage);
template <std::derived_from<Model> AnyModel>
AnyModel extract_stage(const AnyModel& model, const Stage& stage) {
  return {copy_stage(model, stage)};
}

/// Like `partition`, but device stages that are not worth their crossings return to the host. If next to no work would
/// be left on the device, all of it does. The notes say so. `maximal_cut` turns both off.
Partition worthwhile_partition(const Model& model, const Target& target, const RunsOnDevice& runs_on_device,
                               const PartitionOptions& options);

/// How a model falls apart when the device takes every node that it can run, as runtimes do.
struct Fragmentation {
  /// The fewest device partitions possible.
  size_t partitions = 0;
  /// For each group: how many partitions fewer there would be if the device ran its nodes too.
  /// Where blockers stand side by side, so that removing one alone gains nothing, it is the number
  /// of partitions that the group would add if it were the only blocker.
  std::vector<size_t> costs;
};

/// `groups` are nodes that the device does not run. One inside a body stands for its outermost node.
Fragmentation blocker_costs(const Model& model, const RunsOnDevice& runs_on_device,
                            const std::vector<std::vector<const Node*>>& groups);

}  // namespace onnxfit
