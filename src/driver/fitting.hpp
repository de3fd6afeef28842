#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/backend.hpp"
#include "driver/request.hpp"
#include "partition/partition.hpp"
#include "precision/result.hpp"
#include "quant/loss.hpp"
#include "rewrite/obstacle.hpp"
#include "rewrite/rule.hpp"

namespace onnxfit {

using Feeds = std::vector<NamedTensors>;

/// The user's options, and what the driver has learned before the passes run.
struct FitContext {
  const Request& request;
  /// As in `PartitionOptions`.
  std::map<std::string, Range> observed_ranges;
  /// The user's data, if it covers all inputs. For a float16 device, ranges are measured on it.
  Feeds samples;
  /// One run's data in their place. Absent if the model is not to be run.
  std::function<NamedTensors(const CanonicalModel&)> seeded_feed;
  /// Off, what does not hold in float16 can only go to the host.
  bool repairs_for_float16 = true;
  /// The imported model, if the caller needs it no more. It is then emptied, where that saves a copy.
  CanonicalModel* expendable = nullptr;
  /// Null for the built-in rules.
  const Rules* rules = nullptr;
  /// For --precision int8 and int16. Without any, the model is only prepared for quantization.
  Feeds calibration;

  [[nodiscard]] PartitionOptions partitioning(const Target& target) const;
};

/// A model rewritten for a target and cut into stages, in memory.
struct Fitting {
  /// Its `opset()` is the one for the whole model and for host stages.
  CanonicalModel model;
  int device_opset = 0;
  /// Points into `model`.
  Partition partition;
  /// What the target cannot run. With host fallback, it is in the host stages.
  std::vector<Obstacle> obstacles;
  /// False for a refusal: obstacles without a host to take them, or nothing on the device.
  bool fits = false;
  /// How often each rule was applied.
  std::map<std::string, size_t> applied_rules;
  /// An approximate rule is among them.
  bool approximate = false;
  std::optional<QuantizationLoss> dequantized;
  /// What the user should know, such as a changed opset.
  Strings notes;
  std::vector<ReportTable> tables;
  /// Names the device stage, if it was not the partitioner that chose it.
  std::string device_part;
  /// The model was changed so that it holds in float16.
  bool repaired_for_float16 = false;
  /// Once float16 was simulated, or the model converted to it.
  std::optional<Float16Result> float16;
  /// What it was before that conversion.
  std::shared_ptr<const struct Unconverted> unconverted;
  /// Null unless it was calibrated.
  std::shared_ptr<struct Quantized> quantized;
};

/// Runs the passes on a copy of the model.
Fitting fit_to_target(const CanonicalModel& imported, const Target& target, const FitContext& context);

/// The opset at which a target sees a model that is not rewritten: its own, within the target's range.
int nearest_opset(const CanonicalModel& model, const Target& target);

/// Unless it is there already.
void add_note(Strings& notes, std::string note);

}  // namespace onnxfit
