#pragma once

#include <optional>
#include <string>
#include <vector>

namespace onnxfit {

/// How far a tensor of the quantized model is from the float one's, over the samples that were kept aside.
struct OutputError {
  std::string name;
  /// The relative L2 error. For other types than floats, the share of elements that differ. Absent if the sizes differ.
  std::optional<double> error;
  /// False for what follows a ranking or a selection, where a small change can reorder everything.
  bool judged = true;
  /// Why it is plainly broken; empty if it is not.
  std::string fault;
};

struct LayerCost {
  /// The user's node, or an input of the model.
  std::string name;
  std::string op;
  /// "activations", "weights" or "constants".
  std::string cause;
  /// Its estimated part of the squared error.
  double share = 0;
};

struct Quantization {
  std::string precision;
  /// The stages are floats, and the errors those of a simulation: the vendor's compiler quantizes them.
  bool forecast = false;
  size_t calibration_samples = 0;
  size_t test_samples = 0;
  double max_error = 0;
  /// Those of activations.
  size_t quantizers = 0;
  size_t wide_quantizers = 0;
  /// Empty without verification.
  std::vector<OutputError> outputs;
  /// The costliest first.
  std::vector<LayerCost> layers;
  /// The relative error that all layers' estimates add up to.
  double estimated_error = 0;
  /// For a forecast, what to give the compiler: paths in the folder.
  std::vector<std::string> calibration_sets;
};

}  // namespace onnxfit
