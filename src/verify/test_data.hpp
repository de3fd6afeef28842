#pragma once

#include <cstdint>

#include "io/arrays.hpp"
#include "verify/reference.hpp"
#include "verify/sizes.hpp"

namespace onnxfit::verification {

enum class Distribution : uint8_t {
  normal,
  /// In (0, 1): like an image, and inside the domain of Log and Sqrt.
  positive,
  /// Where a naive exponential overflows.
  large,
  /// Where an epsilon counts.
  tiny,
  /// Multiples of a half: zeros, ties and thresholds.
  steps,
  negative,
  /// Under any threshold, so that nothing is selected.
  far_below,
  /// Normal, with NaN and infinities among them.
  non_finite,
};

/// Such data may lie outside of what the original is good for.
inline bool is_extreme(Distribution distribution) { return distribution > Distribution::positive; }

struct Draw {
  Distribution distribution = Distribution::normal;
  uint64_t seed = 0;
  /// Fills every integer input with this, for a model that refused other values.
  std::optional<int> plain_integer;
};

/// `given`, with seeded data for the graph's other inputs. Integers suit what they index or count, and all
/// numbers lie in their input's `range`.
/// Throws `Unsupported` for a type that has no such data.
NamedTensors make_sample(const Graph& graph, const Reference& reference, const InputShapes& shapes, NamedTensors given,
                         const Draw& draw);

}  // namespace onnxfit::verification
