#pragma once

#include "backends/finn/signal.hpp"

namespace onnxfit::finn {

/// A matrix of integers, with a scale for each column. The entries of a column lie together.
struct Weights {
  int64_t rows = 0;
  Floats codes;
  Numbers units;
};

/// Recovers the integers from quantized weights, whichever operators made them.
/// Throws `Refusal`, naming the tensor, if there are none.
Weights integer_weights(const Numbers& columns, int64_t rows, const std::string& name);

/// The product of each pixel of an affine signal with the weights, whose rows read these channels.
/// Channels with unrelated scales give partial sums in separate lanes. The view is left to the caller.
Signal apply_weights(Circuit& circuit, const Signal& x, const Weights& weights, const Ints& channels);

}  // namespace onnxfit::finn
