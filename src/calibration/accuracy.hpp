#pragma once

#include "calibration/observe.hpp"
#include "calibration/results.hpp"

namespace onnxfit::calibration {

/// The float tensors by which quantization is judged: the model's outputs, but in place of one that follows a ranking
/// or a selection such as TopK or NonMaxSuppression, the floats that go into that.
Strings judged_tensors(const Graph& graph);

/// Runs both on each feed, and compares the outputs and the judged tensors. `stages` run one after the other.
/// A judged tensor has a fault if its error passes `most_error`, or if it or many of its channels became constant.
std::vector<OutputError> measure_accuracy(const CanonicalModel& exact, std::vector<FileModel> stages, Feeds feeds,
                                          double most_error);

}  // namespace onnxfit::calibration
