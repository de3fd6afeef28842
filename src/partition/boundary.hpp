#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "partition/partition.hpp"

namespace onnxfit {

/// What runs on sample data showed about one tensor.
struct Measurement {
  Range range;
  /// Relative L2 error after rounding to 256 even steps over `range`, widened to hold 0.
  double int8_error = 0;
  /// The same for the channel that suffers most. 1 means that nothing of it is left.
  double worst_channel_error = 0;
};
using Measurements = std::map<std::string, Measurement>;

/// A tensor that enters or leaves a device stage, other than an input of the model.
struct Boundary {
  std::string tensor;
  Type type;
  /// The device stage, as an index into `Partition::stages`.
  size_t stage = 0;
  bool leaves_device = true;
  double bytes = 0;
  /// What follows from the graph alone. Often unbounded.
  Range proven_range;
  std::optional<Measurement> measured;
  /// Why the cut is here: one clause, in the user's terms.
  std::string reason;
};

/// The tensors that `describe_boundaries` lists, to be measured.
Strings boundary_tensors(const Partition& partition);

/// `options` are those that gave the partition. `measurements` may be empty.
std::vector<Boundary> describe_boundaries(const Model& model, const Partition& partition, const Target& target,
                                          const PartitionOptions& options, const Measurements& measurements);

}  // namespace onnxfit
