#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/patterns/affine.hpp"

// Formulas of several nodes that compilers and quantizers take for one operator. Clean-up keeps them whole, and
// profiles refer to them by name. docs/profiles.md lists them.
namespace onnxfit {

/// outer * op(inner * x), where `op` is x times a gate: Gelu, HardSwish, Swish or Mish.
struct GatedActivation {
  OpId op;
  Attributes attributes;
  Value* x = nullptr;
  double inner = 1;
  double outer = 1;
  /// The gate is computed from x itself, and `inner` is 1.
  bool is_direct = false;
};

/// Prefers a direct reading. Constants may be off by the relative `tolerance`, and factors that near to 1 become 1.
std::optional<GatedActivation> as_gated_activation(Value* value, const OpSet& ops, double tolerance = float_tolerance);
/// Whether Clip(x, 0, height) may stand for a HardSigmoid.
inline bool is_ramp_height(double height) { return height > 1e-4 && height < 1e4; }

/// d / Sqrt(Mean(d^2) + epsilon) * scale + bias over the last axes, where d is x or x - Mean(x).
struct Norm {
  Value* x = nullptr;
  Ints axes;
  double epsilon = 0;
  /// Either may be null.
  Value* scale = nullptr;
  Value* bias = nullptr;
};

std::optional<Norm> as_layer_norm(Value* value);
/// It has no bias.
std::optional<Norm> as_rms_norm(Value* value);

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

/// Simplifying it only continues constant folding: it works on sizes, or rearranges quantized weights.
bool continues_folding(const Node& node);

}  // namespace onnxfit
