#pragma once

#include <map>
#include <optional>
#include <string>

#include "io/arrays.hpp"
#include "ir/model.hpp"
#include "ops/pins.hpp"

// Pins that onnxfit proposes. They are for forecasts and advice only.
namespace onnxfit {

/// A model with made-up sizes for the inputs that the user left dynamic.
struct Assumption {
  std::map<std::string, Ints> shapes;
  /// The user's pins, and the shortest that give those shapes.
  Pins pins;
  CanonicalModel imported;
};

/// The first of a few common sizes that the model accepts, or those of `samples` where they have the input's rank.
/// `imported` is `import_with_defaults` of the others.
std::optional<Assumption> assume_shapes(const FileModel& written, const NamedTensors& defaults,
                                        const CanonicalModel& imported, const Pins& pins,
                                        const NamedTensors& samples = {});

/// The one-element inputs on which the conditions of the main graph's Ifs depend. Each comes with a value that is
/// worth trying, if there is one: true, or the constant that it is compared with.
std::map<std::string, std::optional<double>> switch_inputs(const Graph& graph);

/// `import_with_defaults`. If the model cannot work on the pinned sizes, the error names the nearest on which it can.
CanonicalModel import_or_advise(const FileModel& written, const NamedTensors& defaults, const Pins& pins);

}  // namespace onnxfit
