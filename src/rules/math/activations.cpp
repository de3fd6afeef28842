// Smooth activations.
#include <array>
#include <numbers>

#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// A minimax fit of atanh(erf(x)), which gives Erf to 6e-8. It keeps rising beyond the fitted
/// interval, so Tanh saturates by itself and x needs no Clip.
constexpr std::array<double, 7> erf_argument{1.12837971,    0.102765482,    -1.84385014e-4, -6.25718165e-4,
                                             8.97119298e-5, -5.98555626e-6, 1.58950478e-7};

/// Tanh's series up to 1/8, with the term in x^5 spread over the one before.
constexpr std::array<double, 1> tanh_series{(-1.0 / 3) + (1.0 / 960)};
/// A Chebyshev fit of 2 atanh(z) on [0, 1/3], with a relative error of 2e-7.
constexpr std::array<double, 4> twice_atanh{1.99999968, 0.666758487, 0.395931857, 0.342036194};

Expr tanh_from_sigmoid(Expr x) { return (sigmoid(x * 2) * 2) - 1; }

Expr elu(Expr x, double alpha) { return unary("Elu", accept(Types::narrow_floats, x), {{"alpha", alpha}}); }

}  // namespace

void add_activation_rules(Rules& rules) {
  rules.push_back({
      .name = "sigmoid-via-tanh",
      .roots = "Sigmoid",
      .accuracy = Accuracy::absolute,
      .absolute_error = 3e-7,
      .identity = "Sigmoid(x) = Tanh(x / 2) / 2 + 1/2",
      .build = [](const Node&, Builder& b) -> Outcome {
        return (tanh(accept(Types::floats, b.input(0)) * 0.5) * 0.5) + 0.5;
      },
  });
  rules.push_back({
      .name = "sigmoid-via-exp",
      .roots = "Sigmoid",
      .identity = "Sigmoid(x) = 1 / (1 + Exp(-x))",
      .build = [](const Node&, Builder& b) -> Outcome { return 1 / (exp(-accept(Types::floats, b.input(0))) + 1); },
  });
  rules.push_back({
      .name = "tanh-via-sigmoid",
      .roots = "Tanh",
      .accuracy = Accuracy::absolute,
      .absolute_error = 5e-7,
      .identity = "Tanh(x) = 2 Sigmoid(2 x) - 1",
      .build = [](const Node&, Builder& b) -> Outcome {
        return tanh_from_sigmoid(accept(Types::wide_floats, b.input(0)));
      },
  });
  rules.push_back({
      .name = "tanh-via-exp",
      .roots = "Tanh",
      .accuracy = Accuracy::absolute,
      .absolute_error = 5e-7,
      .identity = "Tanh(x) = 1 - 2 / (Exp(2 x) + 1)",
      .build = [](const Node&, Builder& b) -> Outcome {
        return 1 - (2 / (exp(accept(Types::wide_floats, b.input(0)) * 2) + 1));
      },
  });
  rules.push_back({
      .name = "tanh-via-series",
      .roots = "Tanh",
      .identity = "Tanh(x) = 2 Sigmoid(2 x) - 1, which gives way to Tanh's series below 1/8",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        return with_series_near_zero(x, tanh_from_sigmoid(x), 0.125, tanh_series);
      },
  });
  rules.push_back({
      .name = "softsign-via-abs",
      .roots = "Softsign",
      .identity = "Softsign(x) = x / (1 + |x|)",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        return x / (abs(x) + 1);
      },
  });
  rules.push_back({
      .name = "swish-via-sigmoid",
      .roots = "Swish",
      .identity = "Swish(x) = x Sigmoid(alpha x)",
      .fires = {R"(<opset_import: ["" : 24]> (float[N,3] x) => (y) { y = Swish<alpha = 1.7>(x) })"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        return x * sigmoid(x * n.float_attr("alpha"));
      },
  });
  rules.push_back({
      .name = "erf-via-tanh",
      .roots = "Erf",
      .identity = "Erf(x) = Tanh(an odd polynomial of degree 13)",
      .build = [](const Node&, Builder& b) -> Outcome {
        return tanh(odd_polynomial(accept(Types::wide_floats, b.input(0)), erf_argument));
      },
  });
  rules.push_back({
      .name = "gelu-via-erf",
      .roots = "Gelu",
      .identity = "Gelu(x) = x (1 + Erf(x / sqrt 2)) / 2",
      .declines = {R"((float[3] x) => (y) { y = Gelu<approximate = "tanh">(x) })"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.string_attr("approximate") != "tanh", "it is the Tanh form");
        const Expr x = accept(Types::floats, b.input(0));
        return (x * 0.5) * (unary("Erf", x * (1 / std::numbers::sqrt2)) + 1);
      },
  });
  rules.push_back({
      .name = "gelu-via-sigmoid",
      .roots = "Gelu",
      .identity =
          "Gelu(x) = x Sigmoid(x r(x^2)) with a continued fraction r. The gate is good to 1.3e-7, about as 1 + Erf is",
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.string_attr("approximate") != "tanh", "it is the Tanh form");
        const Expr x = accept(Types::float32, b.input(0));
        // A minimax fit of the logit of the normal distribution. No divisor comes near 0, and it keeps rising.
        const Expr square = x * x;
        const Expr inner = 1383.41379 / (square + 45.32312);
        const Expr outer = -5.3316638 / ((inner + square) - 23.6061393);
        return x * sigmoid((((square * 0.0362772781) + outer) + 2.36655197) * x);
      },
  });
  rules.push_back({
      .name = "gelu-as-exported",
      .roots = "Gelu",
      .identity = "Gelu(x) = (x (Erf(x / sqrt 2) + 1)) / 2 up to 1e38, in PyTorch's order, which compilers recognise",
      .declines = {"(float16[3] x) => (y) { y = Gelu(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.string_attr("approximate") != "tanh", "it is the Tanh form");
        const Expr x = accept(Types::wide_floats, b.input(0));
        return (x * (unary("Erf", x / std::numbers::sqrt2) + 1)) * 0.5;
      },
  });
  rules.push_back({
      .name = "gelu-via-tanh",
      .roots = "Gelu",
      .identity = "Gelu(x; tanh) = x (1 + Tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2",
      .fires = {R"((float[N,3] x) => (y) { y = Gelu<approximate = "tanh">(x) })"},
      .declines = {"(float[3] x) => (y) { y = Gelu(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.string_attr("approximate") == "tanh", "it is the Erf form");
        const Expr x = accept(Types::floats, b.input(0));
        return (x * 0.5) * (tanh(odd_polynomial(x, gelu_tanh_argument)) + 1);
      },
  });
  rules.push_back({
      .name = "gelu-in-other-form",
      .roots = "Gelu",
      .accuracy = Accuracy::approximate,
      .absolute_error = 4.8e-4,
      .identity = "Gelu's Erf form and its Tanh form differ by at most 4.8e-4",
      .fires = {"(float[N,3] x) => (y) { y = Gelu(x) }",
                R"((float[N,3] x) => (y) { y = Gelu<approximate = "tanh">(x) })"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return unary("Gelu", b.input(0), {{"approximate", n.string_attr("approximate") == "tanh" ? "none" : "tanh"}});
      },
  });
  rules.push_back({
      .name = "elu-via-exp",
      .roots = "Elu",
      .identity = "Elu(x) = Relu(x) + alpha (Exp(Min(x, 0)) - 1), which cancels near 0 just as ONNX's definition does",
      .fires = {"(float[N,3] x) => (y) { y = Elu<alpha = 2.0>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        const Expr below = (exp(at_most(x, 0)) - 1) * n.float_attr("alpha");
        return relu(x) + below;
      },
  });
  rules.push_back({
      .name = "selu-via-elu",
      .roots = "Selu",
      .identity = "Selu(x) = gamma Elu(x; alpha)",
      .fires = {"(float[N,3] x) => (y) { y = Selu<alpha = 2.0, gamma = 3.0>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return elu(b.input(0), n.float_attr("alpha")) * n.float_attr("gamma");
      },
  });
  rules.push_back({
      .name = "celu-via-elu",
      .roots = "Celu",
      .identity = "Celu(x) = alpha Elu(x / alpha; 1), for alpha >= 1",
      .fires = {"(float[N,3] x) => (y) { y = Celu<alpha = 2.0>(x) }"},
      .declines = {"(float[3] x) => (y) { y = Celu<alpha = -2.0>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const double alpha = n.float_attr("alpha");
        require(alpha >= 1, "alpha must be at least 1");
        return elu(b.input(0) / alpha, 1) * alpha;
      },
  });
  rules.push_back({
      .name = "celu-via-relu-elu",
      .roots = "Celu",
      .identity = "Celu(x) = Relu(x) + Elu(Min(x, 0) / alpha; alpha), for alpha > 0",
      .fires = {"(float[N,3] x) => (y) { y = Celu<alpha = 0.3>(x) }"},
      .declines = {"(float[3] x) => (y) { y = Celu<alpha = -2.0>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const double alpha = n.float_attr("alpha");
        require(alpha > 0, "alpha must be positive");
        const Expr below = elu(at_most(b.input(0), 0) / alpha, alpha);
        return relu(b.input(0)) + below;
      },
  });
  rules.push_back({
      .name = "softplus-via-exp",
      .roots = "Softplus",
      .accuracy = Accuracy::absolute,
      .absolute_error = 2e-7,
      .identity = "Softplus(x) = Relu(x) + Log(1 + Exp(-|x|)), which cannot overflow",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        const Expr excess = log(exp(-abs(x)) + 1);
        return relu(x) + excess;
      },
  });
  rules.push_back({
      .name = "softplus-via-series",
      .roots = "Softplus",
      .identity = "Softplus(x) = Relu(x) + 2 Atanh(e / (e + 2)) with e = Exp(-|x|), and a polynomial for Atanh",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        const Expr e = exp(-abs(x));
        const Expr excess = odd_polynomial(e / (e + 2), twice_atanh);
        return relu(x) + excess;
      },
  });
  rules.push_back({
      .name = "mish-via-softplus",
      .roots = "Mish",
      .identity = "Mish(x) = x Tanh(Softplus(x))",
      .build = [](const Node&, Builder& b) -> Outcome { return b.input(0) * tanh(unary("Softplus", b.input(0))); },
  });
  rules.push_back({
      .name = "mish-via-exp",
      .roots = "Mish",
      .identity = "Mish(x) = x e / (e + 2 / (e + 2)) with e = Exp(Min(x, 9)), which float16 holds too",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        const Expr e = exp(at_most(x, 9));
        return x * (e / (e + (2 / (e + 2))));
      },
  });
}

}  // namespace onnxfit::math
