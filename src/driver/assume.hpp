#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/model.hpp"
#include "ops/pins.hpp"

namespace onnxfit {

/// A model with made-up sizes for the inputs that the user left dynamic, for forecasts only.
struct Assumption {
  std::map<std::string, Ints> shapes;
  /// The user's pins and those shapes.
  Pins pins;
  Model imported;
};

/// The first of a few common sizes that the model accepts. `imported` is `lift(written, pins)`.
std::optional<Assumption> assume_shapes(const Model& written, const Model& imported, const Pins& pins);

}  // namespace onnxfit
