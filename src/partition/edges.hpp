#pragma once

#include <functional>

#include "partition/partition.hpp"

namespace onnxfit {

/// With leading axes of 1, up to a rank that the target takes as the input of a stage with or without quantizers.
Ints padded_dims(Ints dims, bool is_quantized, const Target& target);

/// Binds for the host the nodes that `adapt_stage_edges` would give a Reshape which the target lacks.
/// Returns whether there were any, and so whether the model must be partitioned again.
bool host_refused_readers(CanonicalModel& model, const Target& target, int opset, const Partition& partition,
                          Strings& notes);

/// The same for the nodes that break a requirement once their stage is a model by itself.
bool host_refused_nodes(const Target& target, int opset, const Partition& partition, Strings& notes);

/// With the host's help, repairs what the target refuses only at a device stage's edge:
/// - an input of a rank that it does not take gets leading axes on the host, and loses them on the device;
/// - a node that is miscomputed when it reads an input directly reads a Reshape of it;
/// - the host gives those constants and inputs among the outputs that the device cannot.
void adapt_stage_edges(CanonicalModel& model, const Target& target, int opset,
                       const std::function<bool(const Value&)>& device_gives, Partition& partition);

}  // namespace onnxfit
