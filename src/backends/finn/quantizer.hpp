#pragma once

#include <optional>
#include <vector>

#include "backends/finn/integers.hpp"
#include "ir/graph.hpp"

namespace onnxfit::finn {

/// How a quantizer treats a number that lies on one of its boundaries, or next to it.
struct Arithmetic {
  /// Round as the model does when it runs. This is right where its input is known to the last bit.
  bool as_float = false;
  /// Otherwise the arithmetic is real, and what is this near to a tie counts as one.
  double slack = 0;
};

/// Any of the operators that map a number to an integer code, monotonically.
struct Quantizer {
  enum class Kind : uint8_t { quant, sign, trunc, thresholds, linear };

  struct Channel {
    double scale = 1;
    double zero = 0;
    /// What Trunc divides by.
    double divisor = 1;
    /// The operator's result is `out_scale * code + out_bias`.
    double out_scale = 1;
    double out_bias = 0;
    Numbers thresholds;

    bool operator==(const Channel&) const = default;
  };

  Kind kind = Kind::quant;
  Rounding rounding = Rounding::half_even;
  /// Infinite for the first version of Trunc.
  Range levels{0, 0};
  /// The levels 0 and 1 have the codes -1 and 1. Otherwise a level is its own code.
  bool bipolar = false;
  /// `channels` is an array of these sizes, which broadcasts to the input.
  Ints dims;
  std::vector<Channel> channels;

  [[nodiscard]] double level(const Channel& channel, double x, Arithmetic arithmetic) const;
};

/// Quant, BipolarQuant, Trunc, MultiThreshold or QuantizeLinear.
bool is_quantizer(const Node& node);
/// Round, Floor or Ceil. Brevitas rounds like this after it interpolates.
bool is_rounding(const Node& node);
/// Such a node as a quantizer without bounds.
Quantizer rounding_quantizer(const Node& node);
/// Nothing if its parameters are not constant, or do not fit its input. Throws `Error` if it is malformed.
std::optional<Quantizer> read_quantizer(const Node& node);

/// Replaces all that does not depend on the inputs with constants, quantized weights included.
/// Throws `Error` for a malformed quantizer.
void fold_parameters(Graph& graph);

}  // namespace onnxfit::finn
