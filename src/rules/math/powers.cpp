// Powers, roots, exponentials and logarithms.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// Rounding errors grow with the exponent when a power is multiplied out.
constexpr double most_factors = 16;

bool is_whole(double number) { return number == std::floor(number); }

/// x^count for a positive count, by repeated squaring.
Expr multiplied_out(Expr x, int64_t count) {
  Expr result;
  for (Expr square = x;; square = square * square) {
    if (count % 2 == 1) result = result ? result * square : square;
    count /= 2;
    if (count == 0) return result;
  }
}

Outcome pow_via_products(const Node& /*root*/, Builder& b) {
  const double exponent = require(scalar_of(b.input(1)), "the exponent must be one constant");
  const double size = std::abs(exponent);
  require(is_whole(4 * size) && size <= most_factors, "the exponent must be a multiple of 1/4 in [-16, 16]");
  Expr x = accept(exponent >= 0 && is_whole(size) ? Types::signed_numbers : Types::floats, b.input(0));
  if (exponent == 0) return b.fill(x.dtype(), b.output_shape(), 1);
  // The reciprocal comes last for roots and first for powers, so that nothing overflows early.
  if (exponent <= -1) x = unary("Reciprocal", x);
  const auto quarters = static_cast<int64_t>(4 * size);
  Expr y = quarters >= 4 ? multiplied_out(x, quarters / 4) : Expr();
  if (quarters % 4 != 0) {
    const Expr root = sqrt(x);
    if (quarters % 4 >= 2) y = y ? y * root : root;
    if (quarters % 2 == 1) y = y ? y * sqrt(root) : sqrt(root);
  }
  return broadcast_to_output(exponent < 0 && exponent > -1 ? unary("Reciprocal", y) : y);
}

Outcome pow_via_selected_squares(const Node& /*root*/, Builder& b) {
  const Expr x = accept(Types::signed_numbers, b.input(0));
  const Expr exponent = b.input(1);
  require(exponent.is_constant() && exponent.tensor().size() > 1, "the exponents must be several constants");
  std::vector<double> left = exponent.doubles();
  require(std::all_of(left.begin(), left.end(), [](double e) { return is_whole(e) && e >= 0 && e <= most_factors; }),
          "the exponents must be whole numbers in [0, 16]");
  Expr y;
  for (Expr square = x;; square = square * square) {
    std::vector<double> bits;
    for (double& e : left) {
      bits.push_back(std::fmod(e, 2));
      e = std::floor(e / 2);
    }
    const Expr factor = where(b.constant(DType::boolean, exponent.dims(), bits), square, scalar_like(x, 1));
    y = y ? y * factor : factor;
    if (*std::max_element(left.begin(), left.end()) == 0) return y;
  }
}

Outcome pow_via_exp(const Node& root, Builder& b) {
  require_fractional(root);
  const Expr x = accept(Types::wide_floats, b.input(0));
  const Expr exponent = b.input(1);
  const Range base = bounds(x);
  bool holds = base.low > 0 && is_finite(x) && (base.low > 1 || base.high < 1 || is_finite(exponent));
  if (!holds && exponent.is_constant() && is_finite(exponent)) {
    // A negative base gives NaN on both sides, unless the exponent is whole.
    const std::vector<double> all = exponent.doubles();
    holds = std::all_of(all.begin(), all.end(), [&](double e) { return !is_whole(e) || (e != 0 && base.low >= 0); });
  }
  require(holds, "the base must be positive, or the exponent a constant fraction");
  const Expr logarithm = log(x);
  return exp(logarithm * cast(exponent, x.dtype()));
}

}  // namespace

void add_power_rules(Rules& rules) {
  rules.push_back({
      .name = "pow-via-products",
      .roots = "Pow",
      .identity = "x^k is a product of squares and square roots, for a constant multiple of 1/4 up to 16. A root of "
                  "-inf is NaN.",
      .fires = {"(float[N,3] x) => (y) <float k = {2}> { y = Pow(x, k) }",
                "(float[3] x) => (y) <int64[1,1] k = {-3}> { y = Pow(x, k) }",
                "(float[N,3] x) => (y) <float k = {-0.75}> { y = Pow(x, k) }",
                "(float[N,3] x) => (y) <float k = {0}> { y = Pow(x, k) }",
                "(float[N,3] x) => (y) <float k = {2.5}> { y = Pow(x, k) }"},
      .declines = {"(float[3] x) => (y) <float k = {0.3}> { y = Pow(x, k) }"},
      .build = pow_via_products,
  });
  rules.push_back({
      .name = "pow-via-selected-squares",
      .roots = "Pow",
      .identity = "x^k = product of Where(bit i of k, x^(2^i), 1), for constant whole exponents up to 16",
      .fires = {"(float[N,3] x) => (y) <int64[3] k = {0, 5, 2}> { y = Pow(x, k) }"},
      .declines = {"(float[2] x) => (y) <float[2] k = {1, -1}> { y = Pow(x, k) }"},
      .build = pow_via_selected_squares,
  });
  rules.push_back({
      .name = "pow-via-exp",
      .roots = "Pow",
      .identity = "x^k = Exp(k Log(x)), for a positive base or constant fractional exponents. A root of -inf is NaN.",
      .fires = {"(float[N,3] x) => (y) <float k = {0.3}> { y = Pow(x, k) }",
                "(float[N,3] k) => (y) <float x = {1.5}> { y = Pow(x, k) }"},
      .declines = {"(float[3] x) => (y) <float k = {3}> { y = Pow(x, k) }"},
      .build = pow_via_exp,
  });
  rules.push_back({
      .name = "root-via-pow",
      .roots = "Sqrt Reciprocal",
      .identity = "Sqrt(x) = x^(1/2) and Reciprocal(x) = x^-1. The root of -inf is inf.",
      .build = [](const Node& n, Builder& b) -> Outcome {
        return binary("Pow", accept(Types::floats, b.input(0)), n.op == "Sqrt" ? 0.5 : -1);
      },
  });
  rules.push_back({
      .name = "square-via-pow",
      .roots = "Mul",
      .identity = "x x = x^2",
      .fires = {"(float[N,3] x) => (y) { y = Mul(x, x) }"},
      .declines = {"(float[3] a, float[3] b) => (y) { y = Mul(a, b) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        if (n.input(0) != n.input(1)) return decline("the factors must be the same");
        return binary("Pow", accept(Types::floats, b.input(0)), 2);
      },
  });
  rules.push_back({
      .name = "exp-via-pow",
      .roots = "Exp",
      .identity = "Exp(x) = e^x",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        return binary("Pow", scalar_like(x, std::numbers::e), x);
      },
  });
  rules.push_back({
      .name = "log-via-root",
      .roots = "Log",
      .identity = "Log(x) = 2 Log(Sqrt(x))",
      .build = [](const Node&, Builder& b) -> Outcome { return log(sqrt(accept(Types::wide_floats, b.input(0)))) * 2; },
  });
  rules.push_back({
      .name = "log-via-reduction",
      .roots = "Log",
      .identity = "Log(x) = ReduceLogSum over a new axis of one element",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        return reduce("ReduceLogSum", unsqueeze(x, {x.rank()}), {x.rank()}, false);
      },
  });
}

}  // namespace onnxfit::math
