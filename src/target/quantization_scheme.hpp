#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "ir/value.hpp"
#include "target/precision.hpp"

namespace onnxfit {

/// How a vendor's compiler reads calibration data.
enum class CalibrationFormat : uint8_t { npy, nhwc_npy, npy_list };

/// The steps that buy accuracy.
enum class QuantizationStep : uint8_t { equalization, ranges, rounding, bias_correction, widening };

/// A profile's [quantization]: the QDQ form that the target takes. See docs/quantized.md.
struct QuantizationScheme {
  /// Empty if the target has no integer arithmetic.
  std::vector<Precision> precisions;
  bool signed_activations = false;
  bool symmetric = false;
  /// The layers whose weights may have a scale for each output channel.
  std::set<OpId> per_channel;
  bool float_bias = false;
  /// 8-bit and 16-bit operators may be neighbours.
  bool mixes_widths = false;
  /// The compiler keeps a Relu that a quantizer makes redundant, and so does not fuse across it.
  bool explicit_relu = false;
  /// Those that are quantized; empty for all.
  std::set<OpId> operators;
  /// Their results stay floats.
  bool inputs_only = false;
  /// Their data and results have one encoding, as those of views and MaxPool always do.
  std::set<OpId> shared_scales;
  /// Their result's codes divide this range evenly, without its upper end.
  std::map<OpId, Range> fixed_ranges;
  /// Set if the compiler quantizes, so that stages stay in float.
  std::optional<CalibrationFormat> calibration_set;
  std::set<QuantizationStep> skipped;

  /// Whether some tensors of a model of that width get 16 bits.
  [[nodiscard]] bool widens(int bits) const { return bits == 8 && mixes_widths && takes(QuantizationStep::widening); }
  [[nodiscard]] bool takes(QuantizationStep step) const { return !skipped.contains(step); }
};

class Field;
/// Lays a table over what the profile's parents said.
void read_quantization(const Field& table, QuantizationScheme& into);

}  // namespace onnxfit
