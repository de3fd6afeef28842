#pragma once

#include "calibration/results.hpp"
#include "driver/fitting.hpp"
#include "rewrite/rulebook.hpp"

// The passes of --precision int8 and int16. See docs/quantizing.md.
namespace onnxfit {

/// What the passes leave for verification.
struct Quantized {
  /// After all that is exact in float, and before masks were clamped.
  CanonicalModel exact;
  bool clamped_masks = false;
  /// For a target that quantizes by itself: the model as it might.
  std::optional<FileModel> simulated;
  Quantization summary;
};

/// Throws `Error` if there are none.
void count_quantizers(const Graph& graph, Quantization& summary);

/// Throws `Error` if the target lacks the integer precision that is asked for.
void require_precision(const Target& target, const Options& options);

/// Whether the request is to quantize, and the model's activations are not quantized already.
bool wants_quantization(const Options& options, const Model& model);

/// Every tensor between two operators will be rounded, so this leaves as few as it can: it fuses what the target has
/// one operator for, even at a newer opset, and folds scales and shifts into weights.
void merge_for_quantization(Fitting& fitting, const Target& target, const Options& options, const Rulebook& rules);

/// For a model that has been partitioned. Equalizes the device's layers and clamps masks. Unless the target's compiler
/// quantizes, it then inserts quantizers, binds the host's nodes to the host, and clears the partition.
void quantize_device_nodes(Fitting& fitting, const Target& target, const FitContext& context);

}  // namespace onnxfit
