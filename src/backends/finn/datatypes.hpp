#pragma once

#include "backends/finn/streamline.hpp"

namespace onnxfit::finn {

/// FINN's hardware counts matches where both the inputs and the weights are BIPOLAR, and gives no sign of it.
/// So such products become XnorPopcountMatMul of bits. Streams stay BIPOLAR only before other weights.
void settle_bipolar(Design& design);

/// Sets each stream's `datatype`: the smallest that holds it, unless FINN needs a wider one.
void choose_datatypes(Design& design);

/// The bits in which QuantAvgPool2d shifts nothing out of a sum.
int pool_sum_bits(const Stream& pool);

}  // namespace onnxfit::finn
