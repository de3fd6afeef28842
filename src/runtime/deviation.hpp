#pragma once

#include <span>

#include "ir/dim.hpp"

namespace onnxfit {

/// Relative L2 errors. Both are infinite if the two differ in a NaN or an infinity.
struct Deviation {
  double whole = 0;
  /// Large channels drown out small ones in `whole`, as boxes do scores. Channels are sought along
  /// the second axis and along the last.
  double worst_channel = 0;
};

Deviation deviation(std::span<const double> expected, std::span<const double> actual, const Ints& dims);

}  // namespace onnxfit
