// Piecewise linear activations.
#include <cmath>

#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// Shifting by a constant up to this size, and back, moves a float32 by less than 1e-6.
constexpr double harmless_shift = 8;

double width(const Range& range) { return range.high - range.low; }

Range clip_interval(Builder& b) {
  const auto bound = [&](size_t slot, double if_omitted) {
    return b.input(slot) ? require(scalar_of(b.input(slot)), "the bounds must be constant") : if_omitted;
  };
  const Range interval{bound(1, -infinity), bound(2, infinity)};
  require(interval.low < interval.high, "min must be below max");
  return interval;
}

/// A function that clips to one interval, and that function of slope x + offset.
struct UnitClip {
  Range interval;
  Expr (*of_line)(Expr x, double slope, double offset);
};

Expr hard_sigmoid(Expr x, double alpha, double beta) {
  return unary("HardSigmoid", x, {{"alpha", alpha}, {"beta", beta}});
}

constexpr UnitClip relu6{{0, 6}, [](Expr x, double k, double c) { return clip((x * k) + c, 0, 6); }};
constexpr UnitClip relu1{{-1, 1}, [](Expr x, double k, double c) { return clip((x * k) + c, -1, 1); }};
constexpr UnitClip unit_ramp{{0, 1}, hard_sigmoid};

/// Clips to the root's interval with a function that clips to another one. Scaling keeps small values, and a shift
/// loses them, so a rule does either the one or the other.
Expr rescaled_clip(Builder& b, const UnitClip& unit, bool shifts) {
  const Expr x = accept(Types::float32, b.input(0));
  require(!bounds(x).whole, "rescaling would make whole numbers inexact");
  const Range wanted = clip_interval(b);
  require(width(wanted) >= 1e-4 && width(wanted) <= 1e4, "the bounds must be between 1e-4 and 1e4 apart");
  const double slope = width(unit.interval) / width(wanted);
  const double offset = unit.interval.low - (wanted.low * slope);
  if (!shifts) {
    require(std::abs(offset) < 1e-12, unit.interval.low == 0 ? "min must be 0" : "min must be -max");
    return unit.of_line(x, slope, 0) * (1 / slope);
  }
  require(std::abs(offset) >= 1e-12, "it needs no shift");
  require(magnitude(wanted) <= harmless_shift / 2, "shifted bounds must lie in [-4, 4]");
  return (unit.of_line(x, slope, offset) * (1 / slope)) - (offset / slope);
}

/// Shifting by 3 and back errs about as much as adding beta does, unless beta is small.
Outcome hard_sigmoid_with_unit_slope(const Node& n, Builder& b, bool small_beta) {
  const double alpha = n.float_attr("alpha");
  const double beta = n.float_attr("beta");
  require(alpha != 1.0F / 6 || beta != 0.5, "it has this slope already");
  require((std::abs(beta) < 0.125) == small_beta,
          small_beta ? "|beta| must be below 1/8" : "|beta| must be 1/8 or more");
  return hard_sigmoid((accept(Types::narrow_floats, b.input(0)) * (6 * alpha)) + ((6 * beta) - 3), 1.0 / 6, 0.5);
}

void require_no_infinity(Expr x) {
  require(special_values_of(x.value()).infinity <= Presence::assumed_absent, "the operand must not be infinite");
}

/// Whether shifting by the root's constant and back may cancel: the result can be smaller than the constant.
bool shift_cancels(const Node& n, Expr x, double c) {
  const bool stays_whole = bounds(x).whole && c == std::round(c) && std::abs(c) <= 0x1p22;
  return !stays_whole && (n.op == "Max" ? c < 0 : c > 0);
}

Expr extremum_from_relu(const Node& n, Expr x, double c) {
  accept(c == 0 ? Types::floats : Types::wide_floats, x);
  require(std::abs(c) <= 0x1p22, "the constant must lie in [-2^22, 2^22]");
  if (n.op == "Max") return relu(x - c) + c;
  return c == 0 ? -relu(-x) : c - relu(c - x);
}

}  // namespace

void add_clip_rules(Rules& rules) {
  rules.push_back({
      .name = "clip-via-min-max",
      .roots = "Clip",
      .accuracy = Accuracy::exact,
      .identity = "Clip(x, lo, hi) = Min(Max(x, lo), hi)",
      .fires = {"(float[N,3] x) => (y) <float lo = {-0.5}, float hi = {2}> { y = Clip(x, lo, hi) }",
                "(float[N,3] x, float lo, float hi) => (y) { y = Clip(x, lo, hi) }",
                "(int8[5] nx) => (y) <int8 hi = {1}> { y = Clip(nx, , hi) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        Expr y = accept(Types::ordered_numbers, b.input(0));
        if (b.input(1) && scalar_of(b.input(1)) != -infinity) y = binary("Max", y, b.input(1));
        if (b.input(2) && scalar_of(b.input(2)) != infinity) y = binary("Min", y, b.input(2));
        return y;
      },
  });
  rules.push_back({
      .name = "clip-via-relu6",
      .roots = "Clip",
      .identity = "Clip(x, 0, hi) = Clip(k x, 0, 6) / k with k = 6 / hi",
      .fires = {"(float[N,3] x) => (y) <float lo = {0}, float hi = {20}> { y = Clip(x, lo, hi) }"},
      .declines = {"(float[N,3] x) => (y) <float lo = {-1.5}, float hi = {2}> { y = Clip(x, lo, hi) }",
                   "(float[N,3] x) => (y) <float lo = {0}, float hi = {6}> { y = Clip(x, lo, hi) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        require(clip_interval(b) != relu6.interval, "it has these bounds already");
        return rescaled_clip(b, relu6, false);
      },
  });
  rules.push_back({
      .name = "clip-via-relu1",
      .roots = "Clip",
      .identity = "Clip(x, -r, r) = r Clip(x / r, -1, 1)",
      .fires = {"(float[N,3] x) => (y) <float lo = {-50}, float hi = {50}> { y = Clip(x, lo, hi) }"},
      .declines = {"(float[N,3] x) => (y) <float lo = {0}, float hi = {1}> { y = Clip(x, lo, hi) }",
                   "(float[N,3] x) => (y) <float lo = {-1}, float hi = {1}> { y = Clip(x, lo, hi) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        require(clip_interval(b) != relu1.interval, "it has these bounds already");
        return rescaled_clip(b, relu1, false);
      },
  });
  rules.push_back({
      .name = "clip-via-hard-sigmoid",
      .roots = "Clip",
      .identity = "Clip(x, 0, hi) = hi HardSigmoid(x; 1 / hi, 0)",
      .fires = {"(float[N,3] x) => (y) <float lo = {0}, float hi = {6}> { y = Clip(x, lo, hi) }"},
      .declines = {"(float[N,3] x) => (y) <float lo = {0}, float hi = {1e9}> { y = Clip(x, lo, hi) }",
                   "(float[N,3] x) => (y) <float lo = {-1.5}, float hi = {2}> { y = Clip(x, lo, hi) }"},
      .build = [](const Node&, Builder& b) -> Outcome { return rescaled_clip(b, unit_ramp, false); },
  });
  rules.push_back({
      .name = "clip-by-sign",
      .roots = "Clip",
      .accuracy = Accuracy::exact,
      .identity = "Clip(x, lo, hi) = Clip(x, 0, hi) - Clip(-x, 0, -lo), for lo < 0 < hi",
      .fires = {"(float[N,3] x) => (y) <float lo = {-200}, float hi = {1.5}> { y = Clip(x, lo, hi) }"},
      .declines = {"(float[3] x) => (y) <float lo = {0}, float hi = {6}> { y = Clip(x, lo, hi) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        const Range wanted = clip_interval(b);
        require(wanted.low < 0 && wanted.high > 0 && magnitude(wanted) < infinity,
                "the bounds must lie either side of 0");
        const Expr above = clip(x, 0, wanted.high);
        return above - clip(-x, 0, -wanted.low);
      },
  });
  rules.push_back({
      .name = "clip-from-nearer-bound",
      .roots = "Clip",
      .identity = "Clip(x, lo, hi) = lo + Clip(x - lo, 0, hi - lo) for lo > 0, and its mirror image for hi <= 0",
      .fires = {"(float[N,3] x) => (y) <float lo = {1e-7}, float hi = {0.9}> { y = Clip(x, lo, hi) }",
                "(float[N,3] x) => (y) <float lo = {-20}, float hi = {0}> { y = Clip(x, lo, hi) }"},
      .declines = {"(float[3] x) => (y) <float lo = {-1}, float hi = {6}> { y = Clip(x, lo, hi) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        const Range wanted = clip_interval(b);
        require((wanted.low > 0 || wanted.high <= 0) && magnitude(wanted) <= 0x1p22,
                "the bounds must lie on one side of 0");
        if (wanted.low > 0) return clip(x - wanted.low, 0, width(wanted)) + wanted.low;
        return wanted.high - clip(wanted.high - x, 0, width(wanted));
      },
  });
  rules.push_back({
      .name = "clip-via-shifted-relu6",
      .roots = "Clip",
      .accuracy = Accuracy::absolute,
      .absolute_error = 9e-7,
      .identity = "Clip(x, lo, hi) = Clip(k (x - lo), 0, 6) / k + lo with k = 6 / (hi - lo), for bounds in [-4, 4]",
      .fires = {"(float[N,3] x) => (y) <float lo = {-1.5}, float hi = {2}> { y = Clip(x, lo, hi) }",
                "(float[N,3] x) => (y) <float lo = {-4}, float hi = {3.9}> { y = Clip(x, lo, hi) }"},
      .declines = {"(float[N,3] x) => (y) <float lo = {-900}, float hi = {900}> { y = Clip(x, lo, hi) }"},
      .build = [](const Node&, Builder& b) -> Outcome { return rescaled_clip(b, relu6, true); },
  });
  rules.push_back({
      .name = "clip-via-shifted-relu1",
      .roots = "Clip",
      .accuracy = Accuracy::absolute,
      .absolute_error = 9e-7,
      .identity = "Clip(x, m - r, m + r) = r Clip((x - m) / r, -1, 1) + m, for bounds in [-4, 4]",
      .fires = {"(float[N,3] x) => (y) <float lo = {0}, float hi = {1}> { y = Clip(x, lo, hi) }"},
      .declines = {"(float[N,3] x) => (y) <float lo = {-1}, float hi = {1}> { y = Clip(x, lo, hi) }"},
      .build = [](const Node&, Builder& b) -> Outcome { return rescaled_clip(b, relu1, true); },
  });
  rules.push_back({
      .name = "clip-via-shifted-hard-sigmoid",
      .roots = "Clip",
      .accuracy = Accuracy::absolute,
      .absolute_error = 9e-7,
      .identity = "Clip(x, lo, hi) = w HardSigmoid(x; 1 / w, -lo / w) + lo with w = hi - lo, for bounds in [-4, 4]",
      .fires = {"(float[N,3] x) => (y) <float lo = {-1.5}, float hi = {2}> { y = Clip(x, lo, hi) }",
                "(float[N,3] x) => (y) <float lo = {-4}, float hi = {3.9}> { y = Clip(x, lo, hi) }"},
      .declines = {"(float[N,3] x) => (y) <float lo = {-1e9}, float hi = {1e9}> { y = Clip(x, lo, hi) }"},
      .build = [](const Node&, Builder& b) -> Outcome { return rescaled_clip(b, unit_ramp, true); },
  });
  rules.push_back({
      .name = "hard-sigmoid-via-clip",
      .roots = "HardSigmoid",
      .identity = "HardSigmoid(x) = Clip(alpha x + beta, 0, 1)",
      .fires = {"(float[N,3] x) => (y) { y = HardSigmoid<alpha = 0.3, beta = 0.4>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return clip((accept(Types::floats, b.input(0)) * n.float_attr("alpha")) + n.float_attr("beta"), 0, 1);
      },
  });
  rules.push_back({
      .name = "hard-sigmoid-via-relu6",
      .roots = "HardSigmoid",
      .identity = "HardSigmoid(x) = Clip(6 alpha x + 6 beta, 0, 6) / 6",
      .fires = {"(float[N,3] x) => (y) { y = HardSigmoid<alpha = 0.3, beta = 0.4>(x) }",
                "(float[N,3] x) => (y) { y = HardSigmoid<alpha = 0.1666667>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const double slope = 6 * n.float_attr("alpha");
        // Exporters write a sixth with seven digits.
        const Expr scaled = accept(Types::floats, b.input(0)) * (std::abs(slope - 1) < 3e-7 ? 1 : slope);
        return clip(scaled + (6 * n.float_attr("beta")), 0, 6) * (1.0 / 6);
      },
  });
  rules.push_back({
      .name = "hard-sigmoid-with-unit-slope",
      .roots = "HardSigmoid",
      .identity = "HardSigmoid(x; alpha, beta) = HardSigmoid(6 alpha x + 6 beta - 3; 1/6, 1/2), for |beta| >= 1/8",
      .fires = {"(float[N,3] x) => (y) { y = HardSigmoid<alpha = 0.3, beta = 0.4>(x) }"},
      .declines = {"(float[3] x) => (y) { y = HardSigmoid<alpha = 0.16666667>(x) }"},
      .build = [](const Node& n, Builder& b) { return hard_sigmoid_with_unit_slope(n, b, false); },
  });
  rules.push_back({
      .name = "hard-sigmoid-shifted-to-unit-slope",
      .roots = "HardSigmoid",
      .accuracy = Accuracy::absolute,
      .absolute_error = 2e-7,
      .identity = "HardSigmoid(x; alpha, beta) = HardSigmoid(6 alpha x + 6 beta - 3; 1/6, 1/2), for |beta| < 1/8",
      .fires = {"(float[N,3] x) => (y) { y = HardSigmoid<alpha = 0.3, beta = 0.0>(x) }"},
      .declines = {"(float[3] x) => (y) { y = HardSigmoid(x) }"},
      .build = [](const Node& n, Builder& b) { return hard_sigmoid_with_unit_slope(n, b, true); },
  });
  rules.push_back({
      .name = "hard-swish-via-hard-sigmoid",
      .roots = "HardSwish",
      .identity = "HardSwish(x) = x HardSigmoid(x; 1/6, 1/2)",
      .build = [](const Node&, Builder& b) -> Outcome { return b.input(0) * hard_sigmoid(b.input(0), 1.0 / 6, 0.5); },
  });
  rules.push_back({
      .name = "hard-swish-via-relu6",
      .roots = "HardSwish",
      .identity =
          "HardSwish(x) = (x Clip(x + 3, 0, 6)) / 6 up to 5e37; the scale comes last, to fold into the next layer",
      .declines = {"(float16[3] x) => (y) { y = HardSwish(x) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        return (x * clip(x + 3, 0, 6)) * (1.0 / 6);
      },
  });
  rules.push_back({
      .name = "relu-via-max",
      .roots = "Relu",
      .accuracy = Accuracy::exact,
      .identity = "Relu(x) = Max(x, 0)",
      .fires = {"(float[N,3] x) => (y) { y = Relu(x) }", "(int32[5] nx) => (y) { y = Relu(nx) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        return at_least(accept(Types::ordered_numbers, b.input(0)), 0);
      },
  });
  rules.push_back({
      .name = "extremum-via-clip",
      .roots = "Max Min",
      .accuracy = Accuracy::exact,
      .identity = "Max(x, c) = Clip(x, c, inf) and Min(x, c) = Clip(x, -inf, c), for one constant c",
      .fires = {"(float[N,3] x) => (y) <float c = {0.5}> { y = Max(c, x) }",
                "(int32[N,3] nx) => (y) <int32[1] c = {1}> { y = Min(nx, c) }"},
      .declines = {"(float[3] x, float[3] C) => (y) { y = Max(x, C) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const auto [x, constant] = with_scalar(b);
        accept(Types::ordered_numbers, x);
        // Without a bound of its own, Clip would turn infinity into the largest number.
        const Expr open = is_float(x.dtype()) ? scalar_like(x, n.op == "Max" ? infinity : -infinity) : Expr();
        const Expr bound = reshape(constant, {});
        if (n.op == "Min") return broadcast_to_output(b.op("Clip", {x, open, bound}));
        return broadcast_to_output(open ? b.op("Clip", {x, bound, open}) : b.op("Clip", {x, bound}));
      },
  });
  rules.push_back({
      .name = "extremum-via-padding",
      .roots = "Max Min",
      .accuracy = Accuracy::exact,
      .identity = "Max(x, c) = ReduceMax over a new axis that is padded with c, and Min likewise",
      .fires = {"(float[N,3] x) => (y) <float c = {-128}> { y = Max(x, c) }",
                "(float[2,3] x) => (y) <float[1,1,1] c = {0.5}> { y = Min(c, x) }"},
      .declines = {"(float[3] x, float[3] C) => (y) { y = Max(x, C) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const auto [x, constant] = with_scalar(b);
        const Expr column = reshape(accept(Types::floats, x), {product(x.shape()), 1});
        const Expr pairs = pad(column, {0, 0, 0, 1}, constant.scalar());
        return reshape(reduce(n.op == "Max" ? OpId("ReduceMax") : "ReduceMin", pairs, {1}, true), b.output_shape());
      },
  });
  rules.push_back({
      .name = "extremum-via-relu",
      .roots = "Max Min",
      .identity = "Max(x, c) = c + Relu(x - c) for one constant c >= 0, and Min(x, c) = c - Relu(c - x) for c <= 0; "
                  "or for whole x and c",
      .fires = {"(float[N,3] x) => (y) <float c = {0}> { y = Max(x, c) }",
                "(float[N,3] x) => (y) <float c = {0.7}> { y = Max(c, x) }",
                "(float[N,3] x) => (y) <float c = {-60}> { y = Min(x, c) }",
                "(float[N,3] x) => (y) <float c = {255}> { r = Round(x) y = Min(r, c) }"},
      .declines = {"(float[3] x) => (y) <float c = {-1}> { y = Max(x, c) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const auto [x, constant] = with_scalar(b);
        require(!shift_cancels(n, x, constant.scalar()), "the result must not lie between 0 and the constant");
        return broadcast_to_output(extremum_from_relu(n, x, constant.scalar()));
      },
  });
  rules.push_back({
      .name = "extremum-via-shifted-relu",
      .roots = "Max Min",
      .accuracy = Accuracy::absolute,
      .absolute_error = 5e-7,
      .identity = "Max(x, c) = c + Relu(x - c) for one constant c in [-8, 0), and Min likewise for (0, 8]",
      .fires = {"(float[N,3] x) => (y) <float c = {-0.7}> { y = Max(c, x) }",
                "(float[N,3] x) => (y) <float c = {8}> { y = Min(x, c) }"},
      .declines = {"(float[3] x) => (y) <float c = {-1e9}> { y = Max(x, c) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const auto [x, constant] = with_scalar(b);
        require(shift_cancels(n, x, constant.scalar()), "the shift loses nothing");
        require(std::abs(constant.scalar()) <= harmless_shift, "the constant must lie in [-8, 8]");
        return broadcast_to_output(extremum_from_relu(n, x, constant.scalar()));
      },
  });
  rules.push_back({
      .name = "extremum-via-two-relus",
      .roots = "Max Min",
      .identity = "Min(x, c) = a + ((x - a) - Relu(x - c)) with a = c - Relu(c - x), which gives back what the shift "
                  "rounded away; Max likewise. For finite x.",
      .fires = {"(float[N,3] x) => (y) <float c = {0.6}> { t = Tanh(x) y = Min(t, c) }",
                "(float[N,3] x) => (y) <float c = {-0.7}> { t = Tanh(x) y = Max(c, t) }"},
      .declines = {"(float[3] x) => (y) <float c = {6}> { y = Min(x, c) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const auto [x, constant] = with_scalar(b);
        const double c = constant.scalar();
        require(shift_cancels(n, x, c), "the shift loses nothing");
        require_no_infinity(x);
        const Expr rough = extremum_from_relu(n, x, c);
        const Expr rest = x - rough;
        return broadcast_to_output(rough + (n.op == "Min" ? rest - relu(x - c) : rest + relu(c - x)));
      },
  });
  rules.push_back({
      .name = "leaky-relu-via-max",
      .roots = "LeakyRelu",
      .accuracy = Accuracy::exact,
      .identity = "LeakyRelu(x) = Max(x, alpha x) for 0 < alpha <= 1, and Relu(x) for alpha = 0",
      .fires = {"(float[N,3] x) => (y) { y = LeakyRelu<alpha = 0.2>(x) }"},
      .declines = {"(float[3] x) => (y) { y = LeakyRelu<alpha = 1.5>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        const double alpha = n.float_attr("alpha");
        require(alpha >= 0 && alpha <= 1, "alpha must lie in [0, 1]");
        return alpha == 0 ? relu(x) : binary("Max", x, x * alpha);
      },
  });
  rules.push_back({
      .name = "leaky-relu-via-prelu",
      .roots = "LeakyRelu",
      .accuracy = Accuracy::exact,
      .identity = "LeakyRelu(x) = PRelu(x, alpha), for finite x: ONNX Runtime's PRelu makes NaN of infinity",
      .fires = {"(float[N,3] x) => (y) { t = Tanh(x) y = LeakyRelu<alpha = 1.5>(t) }"},
      .declines = {"(float[3] x) => (y) { y = LeakyRelu(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::narrow_floats, b.input(0));
        require_no_infinity(x);
        return binary("PRelu", x, b.constant(x.dtype(), Ints(x.rank() > 0 ? 1 : 0, 1), {n.float_attr("alpha")}));
      },
  });
  rules.push_back({
      .name = "prelu-via-leaky-relu",
      .roots = "PRelu",
      .accuracy = Accuracy::exact,
      .identity = "PRelu(x, s) = LeakyRelu(x; s), for one constant slope",
      .fires = {"(float[N,3] x, float[1] S) => (y) { y = PRelu(x, S) }"},
      .declines = {"(float[N,3] x, float[3] S) => (y) { y = PRelu(x, S) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const double slope = require(scalar_of(b.input(1)), "the slope must be one constant");
        return broadcast_to_output(unary("LeakyRelu", accept(Types::narrow_floats, b.input(0)), {{"alpha", slope}}));
      },
  });
  rules.push_back({
      .name = "sloped-relu-via-relu",
      .roots = "PRelu LeakyRelu",
      .accuracy = Accuracy::exact,
      .identity = "PRelu(x, s) = Relu(x) - s Relu(-x), and LeakyRelu likewise",
      .fires = {"(float[N,3,2] x, float[3,1] s) => (y) { y = PRelu(x, s) }",
                "(float[N,3] x) => (y) { y = LeakyRelu<alpha = -2.0>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        const Expr below = relu(-x);
        return relu(x) - (n.op == "PRelu" ? below * b.input(1) : below * n.float_attr("alpha"));
      },
  });
  rules.push_back({
      .name = "thresholded-relu-via-where",
      .roots = "ThresholdedRelu",
      .accuracy = Accuracy::exact,
      .identity = "ThresholdedRelu(x) = Where(x > alpha, x, 0)",
      .fires = {"(float[N,3] x) => (y) { y = ThresholdedRelu<alpha = -0.3>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        return where(binary("Greater", x, n.float_attr("alpha")), x, scalar_like(x, 0));
      },
  });
  rules.push_back({
      .name = "shrink-via-where",
      .roots = "Shrink",
      .accuracy = Accuracy::exact,
      .identity = "Shrink(x) = Where(x < -lambd, x + bias, Where(x > lambd, x - bias, 0))",
      .fires = {"(float[N,3] x) => (y) { y = Shrink<lambd = 0.7, bias = 0.2>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        const double limit = n.float_attr("lambd");
        const double bias = n.float_attr("bias");
        const Expr upper = where(binary("Greater", x, limit), x - bias, scalar_like(x, 0));
        const Expr is_lower = binary("Less", x, -limit);
        return where(is_lower, x + bias, upper);
      },
  });
}

}  // namespace onnxfit::math
