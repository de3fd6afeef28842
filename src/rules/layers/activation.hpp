#pragma once

#include <string>
#include <vector>

#include "rewrite/expressions.hpp"

namespace onnxfit::layers {

/// An activation that an attribute names, as in LSTM and in ONNX Runtime's fused operators.
struct Activation {
  std::string name;
  /// As many of alpha and beta as it takes.
  Floats parameters;
};

/// Hands each activation the next of `alphas` and `betas` if it takes one, or else its default.
/// Declines an activation that it does not know.
std::vector<Activation> list_activations(const Strings& names, const Floats& alphas, const Floats& betas);
/// The reverse: sets activations, activation_alpha and activation_beta.
void describe_activations(const std::vector<Activation>& activations, Attributes& attributes);

Expr activate(const Activation& activation, Expr x);

}  // namespace onnxfit::layers
