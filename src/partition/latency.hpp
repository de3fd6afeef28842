#pragma once

#include <optional>
#include <string>
#include <vector>

#include "partition/partition.hpp"

namespace onnxfit {

/// Arithmetic on a profile's costs, never a measurement. All times are milliseconds for one run.
struct LatencyEstimate {
  /// A device stage's includes its launch and its transfers.
  std::vector<double> stages;
  double total = 0;
  double host_alone = 0;

  [[nodiscard]] bool pays() const { return total < host_alone; }
  /// One sentence, which says that it is an estimate, and whether offloading pays.
  [[nodiscard]] std::string text() const;
};

/// Nothing if the profile gives no costs, or nothing is on the device.
std::optional<LatencyEstimate> estimate_latency(const Model& model, const Partition& partition, const Target& target);

}  // namespace onnxfit
