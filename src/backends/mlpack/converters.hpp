#pragma once

#include <vector>

#include "backends/mlpack/network_builder.hpp"

namespace onnxfit::mlpack {

/// Adds the layers for a canonical node that targets/mlpack.toml admits, and returns the one with its first output.
struct Converter {
  OpSet ops;
  LayerId (*convert)(const Node& node, NetworkBuilder& net);
};

using Converters = std::vector<Converter>;

/// Convolutions, pools, reductions and matrix products.
void add_layer_converters(Converters& converters);
/// Activations and arithmetic.
void add_math_converters(Converters& converters);
/// Views, joins and other data movement.
void add_movement_converters(Converters& converters);

}  // namespace onnxfit::mlpack
