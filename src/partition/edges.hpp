#pragma once

#include "partition/partition.hpp"

namespace onnxfit {

/// Mends what the target refuses only at a device stage's edge:
/// - an input in one of `denied_input_ranks` gets leading axes on the host, and loses them on the device;
/// - a node that is miscomputed when it reads an input directly reads a Reshape of it;
/// - without `constant_outputs`, the host gives the model's constant outputs.
void adapt_stage_edges(Model& model, const Target& target, int opset, Partition& partition);

}  // namespace onnxfit
