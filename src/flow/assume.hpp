#pragma once

#include <map>
#include <optional>
#include <string>

#include "graph/model.hpp"
#include "shapes/pins.hpp"

namespace onnxfit {

/// A model with made-up sizes for the inputs that the user left dynamic, for forecasts only.
struct Assumption {
  std::map<std::string, Ints> shapes;
  /// The user's pins and those shapes.
  Pins pins;
  Model lifted;
};

/// The first of a few common sizes that the model accepts. `lifted` is `lift(written, pins)`.
std::optional<Assumption> assume_shapes(const Model& written, const Model& lifted, const Pins& pins);

}  // namespace onnxfit
