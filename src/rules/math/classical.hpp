#pragma once

#include <string_view>

#include "rewrite/rule.hpp"

// What the rules for the models of ai.onnx.ml share.
namespace onnxfit::math {

Expr float_vector(Builder& b, const Floats& values);
/// The features as a matrix, with one row for each sample.
Expr samples(Builder& b, DType type = DType::float32);
/// Applies a post_transform to each row of `scores`.
Expr post_transformed(std::string_view transform, Expr scores);

/// A classifier's labels, as a constant vector of integers or strings.
Expr class_labels(const Node& root, Builder& b);
Expr label_at(Expr labels, Expr index);
/// The first column with the largest score.
Expr best_class(Expr scores);
/// For a column of scores: class 1 where the score is above `threshold`, and class 0 elsewhere.
Expr class_above(Expr score, double threshold);

}  // namespace onnxfit::math
