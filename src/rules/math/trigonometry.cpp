// Circular and hyperbolic functions, and their inverses.
#include <array>

#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// A minimax fit of 2 atan(t) on [-1, 1], good to 2e-7.
constexpr std::array<double, 8> twice_atan{1.99999982,  -0.666641868, 0.399427464,  -0.280588149,
                                           0.198854433, -0.119808252, 0.0491133281, -0.00956062865};

/// Beyond this, 1 + x^2 rounds to x^2 even in float64, and the square is still finite in float32.
constexpr double knee = 1e9;

constexpr std::array<double, 2> asinh_series{-1.0 / 6, 3.0 / 40};
constexpr std::array<double, 2> atanh_series{1.0 / 3, 1.0 / 5};

Expr real_input(Builder& b) { return accept(Types::wide_floats, b.input(0)); }

/// Exp(x) would overflow a little before Cosh(x) does.
Expr cosh_from_half_exponent(Expr x) {
  const Expr half = exp(x * 0.5);
  const Expr rising = (half * 0.5) * half;
  return rising + ((0.5 / half) / half);
}

Expr asinh_from_log(Expr x) {
  const Expr size = abs(x);
  const Expr near = at_most(size, knee);
  const Expr far = at_least(size * (1 / knee), 1);
  const Expr head = log(near + sqrt((near * near) + 1));
  const Expr magnitude = head + log(far);
  return magnitude * unary("Sign", x);
}

Expr atanh_from_log(Expr x) {
  const Expr gap = 1 - x;
  return log((x + 1) / gap) * 0.5;
}

}  // namespace

void add_trigonometry_rules(Rules& rules) {
  rules.push_back({
      .name = "cos-via-sin",
      .roots = "Cos",
      .identity = "Cos(x) = 1 - 2 Sin(x / 2)^2, which unlike a shift by pi/2 holds for large x",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr sine = unary("Sin", real_input(b) * 0.5);
        return ((sine * sine) * -2) + 1;
      },
  });
  rules.push_back({
      .name = "sin-via-tan",
      .roots = "Sin",
      .identity = "Sin(x) = 2 t / (1 + t^2) with t = Tan(x / 2)",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr t = unary("Tan", accept(Types::float32, b.input(0)) * 0.5);
        return (t / ((t * t) + 1)) * 2;
      },
  });
  rules.push_back({
      .name = "tan-via-sin-cos",
      .roots = "Tan",
      .identity = "Tan(x) = Sin(x) / Cos(x)",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr sine = unary("Sin", real_input(b));
        return sine / unary("Cos", b.input(0));
      },
  });
  rules.push_back({
      .name = "asin-via-atan",
      .roots = "Asin",
      .identity = "Asin(x) = Atan(x / Sqrt((1 - x) (1 + x)))",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = real_input(b);
        const Expr gap = 1 - x;
        return unary("Atan", x / sqrt(gap * (x + 1)));
      },
  });
  rules.push_back({
      .name = "acos-via-atan",
      .roots = "Acos",
      .identity = "Acos(x) = 2 Atan(Sqrt((1 - x) / (1 + x)))",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr gap = 1 - real_input(b);
        return unary("Atan", sqrt(gap / (b.input(0) + 1))) * 2;
      },
  });
  rules.push_back({
      .name = "atan-via-polynomial",
      .roots = "Atan",
      .identity = "Atan(x) = an odd polynomial of degree 15 in x / (1 + Sqrt(1 + x^2)), to 2e-7",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = clip(real_input(b), -knee, knee);
        return odd_polynomial(x / (sqrt((x * x) + 1) + 1), twice_atan);
      },
  });
  rules.push_back({
      .name = "cosh-via-exp",
      .roots = "Cosh",
      .identity = "Cosh(x) = h^2 / 2 + 1 / (2 h^2) with h = Exp(x / 2)",
      .build = [](const Node&, Builder& b) -> Outcome { return cosh_from_half_exponent(real_input(b)); },
  });
  rules.push_back({
      .name = "sinh-via-tanh",
      .roots = "Sinh",
      .identity = "Sinh(x) = Tanh(x) Cosh(x), which does not cancel near 0",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr cosine = unary("Cosh", real_input(b));
        return tanh(b.input(0)) * cosine;
      },
  });
  rules.push_back({
      .name = "asinh-via-log",
      .roots = "Asinh",
      .accuracy = Accuracy::absolute,
      .absolute_error = 3e-7,
      .identity = "Asinh(x) = Sign(x) Log(|x| + Sqrt(x^2 + 1)), with the part of |x| beyond 1e9 taken apart",
      .build = [](const Node&, Builder& b) -> Outcome { return asinh_from_log(real_input(b)); },
  });
  rules.push_back({
      .name = "asinh-via-series",
      .roots = "Asinh",
      .identity = "Asinh(x) = Sign(x) Log(|x| + Sqrt(x^2 + 1)), which gives way to Asinh's series below 1/8",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = real_input(b);
        return with_series_near_zero(x, asinh_from_log(x), 0.125, asinh_series);
      },
  });
  rules.push_back({
      .name = "acosh-via-log",
      .roots = "Acosh",
      .identity = "Acosh(x) = 2 Log(Sqrt((x + 1) / 2) + Sqrt((x - 1) / 2))",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr half = real_input(b) * 0.5;
        const Expr upper = sqrt(half + 0.5);
        return log(upper + sqrt(half - 0.5)) * 2;
      },
  });
  rules.push_back({
      .name = "atanh-via-log",
      .roots = "Atanh",
      .accuracy = Accuracy::absolute,
      .absolute_error = 2e-7,
      .identity = "Atanh(x) = Log((1 + x) / (1 - x)) / 2",
      .build = [](const Node&, Builder& b) -> Outcome { return atanh_from_log(real_input(b)); },
  });
  rules.push_back({
      .name = "atanh-via-series",
      .roots = "Atanh",
      .identity = "Atanh(x) = Log((1 + x) / (1 - x)) / 2, which gives way to Atanh's series below 1/8",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = real_input(b);
        return with_series_near_zero(x, atanh_from_log(x), 0.125, atanh_series);
      },
  });
}

}  // namespace onnxfit::math
