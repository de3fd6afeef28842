#pragma once

#include "ir/model.hpp"

namespace onnxfit {

/// Changes a batch of `from` samples, which is the first axis of every input but scalars, to `to`. It follows the batch
/// through the graph, and rewrites the shapes and the constants that were made for the old one.
/// Throws `Error`, naming the node, where samples are mixed or cannot be followed.
void change_batch(CanonicalModel& model, int64_t from, int64_t to);

}  // namespace onnxfit
