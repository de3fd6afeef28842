#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/node.hpp"

// Formulas of several nodes that compilers and quantizers take for one operator. Clean-up keeps them whole, and
// profiles refer to them by name. docs/profiles.md lists them.
namespace onnxfit {

inline constexpr std::array<std::string_view, 6> pattern_names = {"gelu", "hard_swish", "swish",
                                                                  "mish", "layer_norm", "rms_norm"};

struct Pattern {
  enum class Order : uint8_t { written, sorted };

  std::string_view name;
  const Value* x = nullptr;
  /// The first gives its result.
  std::vector<const Node*> nodes;
  /// The result is this multiple of the named function.
  double factor = 1;

  [[nodiscard]] const Node& last() const { return *nodes.front(); }
  [[nodiscard]] bool contains(const Node& node) const;
  /// Nothing else reads its intermediate results.
  [[nodiscard]] bool is_self_contained() const;
  /// "Mul(x, Clip(Add(x, c)))", where c is any other operand. Sorting puts x first and c last in Add and Mul.
  [[nodiscard]] std::string spelling(Order order) const;
};

/// An activation takes in the scalings after it only until its factor is 1.
std::optional<Pattern> pattern_ending_at(const Node& last);
/// All that contain the node, shortest first: x * (1 + Erf(...)) is one with a factor of 2, and its half is another.
std::vector<Pattern> patterns_around(const Node& node);

}  // namespace onnxfit
