#pragma once

#include "io/arrays.hpp"
#include "ir/model.hpp"

// An input with a default value has two forms: a constant, as in a file, and an input. Both are `listed_as_input`.
namespace onnxfit {

/// Before it, every initializer is listed as an input, and none can be overridden.
inline constexpr int64_t first_ir_with_defaults = 4;

/// The default values of a model as written, by input. None if the initializers that it lists are its weights.
NamedTensors default_values(const FileModel& written);

/// A copy in which the listed constants that `defaults` names are inputs.
FileModel with_defaults_as_inputs(const FileModel& model, const NamedTensors& defaults);

/// The other way, in place.
void restore_defaults(Model& model, const NamedTensors& defaults);

}  // namespace onnxfit
