#pragma once

#include <map>
#include <optional>
#include <string>

#include "io/arrays.hpp"
#include "ir/model.hpp"
#include "ops/pins.hpp"

namespace onnxfit {

/// A model with made-up sizes for the inputs that the user left dynamic, for forecasts only.
struct Assumption {
  std::map<std::string, Ints> shapes;
  /// The user's pins and those shapes.
  Pins pins;
  CanonicalModel imported;
};

/// The first of a few common sizes that the model accepts. `imported` is `import_with_defaults` of the others.
std::optional<Assumption> assume_shapes(const FileModel& written, const NamedTensors& defaults,
                                        const CanonicalModel& imported, const Pins& pins);

}  // namespace onnxfit
