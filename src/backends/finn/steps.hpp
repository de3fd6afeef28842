#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "backends/finn/integers.hpp"
#include "ir/node.hpp"

namespace onnxfit::finn {

inline constexpr double infinity = HUGE_VAL;

/// A function of one number. Any chain of them can be absorbed into thresholds.
struct Step {
  enum class Kind : uint8_t { add, multiply, divide, clip, leak, sigmoid, tanh, erf, softplus, sum, product };

  Kind kind = Kind::add;
  /// The operand, a clip's lower bound, or the slope below zero.
  double value = 0;
  double upper_bound = 0;
  /// Of a sum or a product: two chains that both start from the step's input.
  std::vector<Step> left;
  std::vector<Step> right;

  bool operator==(const Step&) const = default;
};
using Steps = std::vector<Step>;

double evaluate_step(const Step& step, double x, bool as_float = false);
/// With `as_float`, every result is rounded to float32, as it is when the model runs.
double evaluate(const Steps& steps, double x, bool as_float = false);
/// Whether each step either never falls or never rises.
bool is_monotone(const Steps& steps);
/// Of a monotone chain: 1 if it never falls, else -1.
double direction(const Steps& steps);
/// Folds an affine step into `scale * x + bias`. False, with nothing changed, for other steps.
bool fold_affine(const Step& step, double& scale, double& bias);

/// Constant operands of one node, broadcast against each other.
struct Parameters {
  Ints dims;
  /// By operand, then by element. Empty operands are not allowed.
  std::vector<Numbers> values;

  explicit Parameters(const std::vector<Tensor>& operands);
  [[nodiscard]] size_t size() const { return static_cast<size_t>(element_count(dims)); }
};

/// The scale and zero point of QuantizeLinear or DequantizeLinear; nothing if they are dynamic or blocked.
std::optional<Parameters> linear_parameters(const Node& node);

/// A node that applies steps to one of its operands, while the others are constant.
struct Elementwise {
  size_t slot = 0;
  /// `steps` is an array of these sizes, which broadcasts to the operand.
  Ints dims;
  std::vector<Steps> steps;
};
std::optional<Elementwise> elementwise_of(const Node& node);

/// For each element, the index of the first in its run of equal ones. These pass through `per_channel`.
template <typename T>
Numbers run_indices(const std::vector<T>& elements) {
  Numbers indices;
  for (size_t i = 0; i < elements.size(); ++i) {
    indices.push_back(i > 0 && elements[i] == elements[i - 1] ? indices.back() : static_cast<double>(i));
  }
  return indices;
}

/// The ascending points inside `extent` at which a chain turns between falling and rising. Bounds on
/// its slope prove that there are no others, down to what double arithmetic blurs. Throws `Refusal`.
Numbers turning_points(const Steps& steps, Range extent);

}  // namespace onnxfit::finn
