#pragma once

#include <cstdint>
#include <vector>

#include "ir/node.hpp"
#include "rewrite/builder.hpp"

namespace onnxfit::math {

/// The trees of any of ai.onnx.ml's ensembles, with every test in one form: `column > threshold`, where the threshold
/// is finite and the column is never NaN. A test for equality or membership is several of these, which share children.
struct Forest {
  /// What stands in a column where the feature is NaN. `flag` is 1 there, and 0 for every number.
  enum class Missing : uint8_t { lowest, highest, flag };

  struct Column {
    bool negated = false;
    Missing missing = Missing::lowest;
    int64_t feature = 0;
  };
  struct Branch {
    Column column;
    double threshold = 0;
    int64_t above = 0;
    int64_t otherwise = 0;
  };
  struct Vote {
    int64_t target = 0;
    double weight = 0;
  };
  using Leaf = std::vector<Vote>;

  /// Nodes are numbered from 0: the leaves, and then the branches, each after its children.
  std::vector<Leaf> leaves;
  std::vector<Branch> branches;
  Ints roots;
  /// ONNX Runtime truncates the feature for large sets, against the specification.
  bool needs_whole_features = false;
  /// Whether a feature that may be NaN must be tested for that.
  bool keeps_nan = true;

  [[nodiscard]] int64_t node_count() const { return std::ssize(leaves) + std::ssize(branches); }
  [[nodiscard]] bool is_leaf(int64_t node) const { return node < std::ssize(leaves); }
  [[nodiscard]] const Branch& branch(int64_t node) const { return branches[node - std::ssize(leaves)]; }
  /// The most tests on one path.
  [[nodiscard]] int64_t depth() const;
  /// Whether some tree votes for `target` in each of its leaves.
  [[nodiscard]] bool always_votes_for(int64_t target) const;
};

/// Declines the running rule if the trees are malformed. `type` is that in which features are compared.
Forest read_forest(const Node& ensemble, DType type);

/// The attribute `name`, or its form `name_as_tensor`, which must have this type.
std::vector<double> numbers_attr(const Node& ensemble, const std::string& name, DType type);

// Ways to find the leaf that each sample reaches in each tree, after Nakandala et al., "A Tensor Compiler for Unified
// Machine Learning Prediction Serving" (2020). `x` is [samples, features], `leaves` is a constant with a row for each
// leaf, and the result is [trees, samples, that row].

/// Makes every test, and finds the one path of each tree on which all went its way.
Expr leaves_by_products(const Forest& forest, Expr x, Expr leaves);
/// Descends all trees at once, one level at a time. Nodes are numbered in int32 or in float32.
Expr leaves_by_traversal(const Forest& forest, Expr x, Expr leaves, DType numbering);

}  // namespace onnxfit::math
