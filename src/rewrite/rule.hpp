#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rewrite/builder.hpp"

namespace onnxfit {

/// What a rule gives: one value per output of its root, or its reason to decline.
/// An output that nothing reads may be omitted.
struct Outcome {
  // NOLINTBEGIN(google-explicit-constructor): rules return any of these directly.
  Outcome(Expr result) : results{result} {}
  Outcome(Exprs all_results) : results(std::move(all_results)) {}
  Outcome(Declined refusal) : declined(std::move(refusal)) {}
  // NOLINTEND(google-explicit-constructor)

  Exprs results;
  std::optional<Declined> declined;
};

enum class Accuracy : uint8_t {
  /// The same bits.
  exact,
  /// Equal in real arithmetic, with a small relative error.
  rounding,
  /// Like `rounding`, but also off by up to `Rule::absolute_error`, which can be all of a small value.
  /// Used only where that cannot matter, or with --approximate.
  absolute,
  /// Used only with --approximate. Its identity states the bound.
  approximate,
};
std::string_view accuracy_name(Accuracy accuracy);

/// One identity, for nodes in canonical form. Rules know no targets.
struct Rule {
  enum class Kind : uint8_t {
    /// Another way to compute one node, tried when the target refuses it. It reads only the node
    /// and its operands' `Facts`, never neighbours, since plans are shared between like nodes.
    lowering,
    /// Replaces a pattern that ends at the root, so it may look at producers. Applied when the
    /// target refuses some of the pattern and the replacement fits more cheaply.
    fusion,
    /// Never makes a graph worse, and is applied wherever it keeps legal nodes legal.
    /// It may look at producers, and is tried on every root, so it declines early and by `return`.
    cleanup,
  };

  std::string_view name;
  OpSet roots;
  Kind kind = Kind::lowering;
  Accuracy accuracy = Accuracy::rounding;
  /// The bound of an `absolute` or `approximate` rule beyond rounding, in float32.
  double absolute_error = 0;
  /// It keeps the operator and its types, and only reshapes the operands. Such a rule fixes few faults.
  bool only_reshapes = false;
  /// One line for the manual: the identity, and where it holds.
  std::string_view identity;
  /// Graphs in ONNX's text format, on whose last root the rule fires or declines:
  ///     (float[N,3] x, float[3] W) => (y) <int64[1] axes = {1}> { y = Op<a = 1>(x, W, axes) }
  /// An input whose name starts with a capital becomes a seeded constant. The opset is 21 unless
  /// the text starts with a header such as <opset_import: ["" : 23]>. No `fires` stands for each root on one
  /// float tensor.
  std::vector<std::string_view> fires;
  std::vector<std::string_view> declines;
  Outcome (*build)(const Node& root, Builder& b) = nullptr;
};

using Rules = std::vector<Rule>;

/// A rule's patch for one node, or why there is none.
struct Attempt {
  std::unique_ptr<Patch> patch;
  std::string reason;
};

/// Builds and type-checks the patch. The node's graph is untouched.
/// Throws `std::logic_error` if the rule builds something invalid for a valid node.
Attempt attempt(const Rule& rule, const Node& node);

}  // namespace onnxfit
