#pragma once

#include "rewrite/builder.hpp"
#include "rules/math/forest.hpp"

// Ways to find the leaf that each sample reaches in each tree, after Nakandala et al., "A Tensor Compiler for Unified
// Machine Learning Prediction Serving" (2020). `x` is [samples, features], `leaves` is a constant with a row for each
// leaf, and the result is [trees, samples, that row].
namespace onnxfit::math {

/// Makes every test, and finds the one path of each tree on which all went its way.
Expr leaves_by_products(const Forest& forest, Expr x, Expr leaves);
/// Descends all trees at once, one level at a time. Nodes are numbered in int32 or in float32.
Expr leaves_by_traversal(const Forest& forest, Expr x, Expr leaves, DType numbering);

}  // namespace onnxfit::math
