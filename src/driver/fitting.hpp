#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/backend.hpp"
#include "io/arrays.hpp"
#include "ir/model.hpp"
#include "partition/partition.hpp"
#include "quant/loss.hpp"
#include "rewrite/obstacle.hpp"
#include "rewrite/rule.hpp"
#include "target/precision.hpp"
#include "target/target.hpp"

namespace onnxfit {

struct FittingOptions {
  bool approximate = false;
  /// Its `host_fallback` is taken from the target.
  PartitionOptions partition;
  /// Null for the built-in rules.
  const Rules* rules = nullptr;
  /// Overrides the profile's.
  std::optional<Precision> precision;
  /// The user's data, if it covers all inputs. For a float16 device, ranges are measured on it.
  std::vector<NamedTensors> samples;
  /// Off, what does not hold in float16 can only go to the host.
  bool repairs_for_float16 = true;
};

/// A model rewritten for a target and cut into stages, in memory.
struct Fitting {
  /// Canonical. Its `opset()` is the one for the whole model and for host stages.
  CanonicalModel model;
  int device_opset = 0;
  /// Points into `model`.
  Partition partition;
  /// What the target cannot run. With host fallback, it is in the host stages.
  std::vector<Obstacle> obstacles;
  /// False for a sound "no": obstacles without a host to take them, or nothing on the device.
  bool fits = false;
  /// How often each rule was applied.
  std::map<std::string, size_t> applied_rules;
  /// An approximate rule is among them.
  bool approximate = false;
  std::optional<QuantizationLoss> dequantized;
  /// What the user should know, such as a changed opset.
  Strings notes;
  std::vector<ReportTable> tables;
  /// The model was changed so that it holds in float16.
  bool repaired_for_float16 = false;
  /// What simulated float16 adds on `FittingOptions::samples`.
  std::optional<double> float16_error;
};

/// simplify → legalize → partition, for a imported model.
Fitting fit_to_target(const CanonicalModel& imported, const Target& target, const FittingOptions& options);

/// The opset at which a target sees a model that is not rewritten: its own, within the target's range.
int nearest_opset(const CanonicalModel& model, const Target& target);

}  // namespace onnxfit
