#pragma once

#include <random>
#include <string>

#include "ir/dim.hpp"

// Random single-node models, with attributes in combinations that nobody would think of.
namespace onnxfit::test {

/// A model in the text form of `Rule::fires`, whose one run-time input is the float tensor x.
struct Form {
  Ints dims;
  /// The text after x's declaration.
  std::string rest;
};

Form random_conv(std::mt19937& random);
Form random_conv_transpose(std::mt19937& random);
Form random_pool(std::mt19937& random);
Form random_resize(std::mt19937& random);
Form random_einsum(std::mt19937& random);
Form random_matmul(std::mt19937& random);
Form random_recurrent(std::mt19937& random);
Form random_grid_sample(std::mt19937& random);

}  // namespace onnxfit::test
