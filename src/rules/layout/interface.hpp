#pragma once

#include <optional>
#include <vector>

#include "ir/model.hpp"

// Edits to the inputs and outputs of a model as written, at opset 7 or later. Each keeps the edge's name.
namespace onnxfit {

/// Whether a 4-D input or output has its channels last, if the nearest convolution or pool shows it.
std::optional<bool> has_channels_last(const Value& edge);

/// Puts a Transpose at a 4-D input or output, so that its channels are last, or first.
void transpose_edge(FileModel& model, Value& edge, bool to_channels_last);

/// Makes a float input uint8. The model gets (pixel - mean) / scale, each one number or one for each channel.
void normalize_pixels(FileModel& model, Value& input, int64_t channel_axis, const std::vector<double>& mean,
                      const std::vector<double>& scale);

/// Gives the scores in place of each output that is a ZipMap of them. Returns a note for each.
Strings drop_zip_maps(FileModel& model);

/// A model for batches of `to` that scans the unchanged one, which is at opset 9 or later, over batches of `from`.
/// The inputs in `shared`, and scalars, are the same for all samples.
FileModel scanned_over_batches(const FileModel& model, int64_t from, int64_t to, const Strings& shared);

}  // namespace onnxfit
