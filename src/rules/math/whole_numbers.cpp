// Rounding, remainders and bits.
#include <algorithm>
#include <cmath>

#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// Larger numbers are whole, and infinity must not reach the subtraction that finds the fraction.
Expr bounded(Expr x) { return bounds(x).within(-0x1p60, 0x1p60) ? x : clip(x, -0x1p60, 0x1p60); }

Outcome round_via_floor(const Node& /*root*/, Builder& b) {
  const Expr x = accept(Types::wide_floats, b.input(0));
  const Expr finite = bounded(x);
  const Expr below = floor(finite);
  const Expr past_half = (finite - below) - 0.5;
  const Expr half = below * 0.5;
  const Expr tie_break = (floor(half) - half) * 1e-20;
  // The Clip changes nothing, but tells range analysis that the step is at most 1.
  const Expr minus_step = clip(floor(tie_break - past_half), -1, 0);
  return floor(x) - minus_step;
}

Outcome integer_div_via_floor(const Node& /*root*/, Builder& b) {
  const Expr dividend = accept(Types::integers, b.input(0));
  const Expr divisor = b.input(1);
  require(bounds(dividend).within(-0x1p20, 0x1p20), "the dividend must provably be at most 2^20");
  const Expr top = cast(dividend, DType::float32);
  const Expr bottom = cast(divisor, DType::float32);
  // The half keeps the quotient away from whole numbers, so an inexact division does no harm.
  const Expr raised = abs(top) + 0.5;
  Expr y = at_most(floor(raised / abs(bottom)), std::max(-bounds(dividend).low, bounds(dividend).high));
  if (bounds(divisor).low <= 0) y = at_least(y, 0);
  if (bounds(dividend).low < 0) y = y * unary("Sign", top);
  if (bounds(divisor).low < 0) y = y * unary("Sign", bottom);
  return cast(y, dividend.dtype());
}

Outcome integer_mod_via_div(const Node& root, Builder& b) {
  const Expr x = accept(Types::integers, b.input(0));
  const Expr divisor = b.input(1);
  const Expr remainder = x - ((x / divisor) * divisor);
  if (root.int_attr("fmod") != 0 || (bounds(x).low >= 0 && bounds(divisor).low >= 0)) return remainder;
  const Expr aligned = bounds(divisor).low >= 0 ? remainder : unary("Sign", divisor) * remainder;
  return remainder + (indicator(binary("Less", aligned, 0), x.dtype()) * divisor);
}

Outcome bit_shift_via_scaling(const Node& root, Builder& b) {
  const Expr x = b.input(0);
  require(b.input(1).is_constant(), "the amounts must be constant");
  std::vector<double> factors = b.input(1).doubles();
  for (double& factor : factors) {
    require(factor < std::min(bit_width(x.dtype()), 63), "the amounts must be below the type's width");
    factor = std::exp2(factor);
  }
  return binary(root.string_attr("direction") == "LEFT" ? OpId("Mul") : "Div", x,
                b.constant(x.dtype(), b.input(1).dims(), factors));
}

}  // namespace

void add_whole_number_rules(Rules& rules) {
  rules.push_back({
      .name = "floor-mirrored",
      .roots = "Floor Ceil",
      .accuracy = Accuracy::exact,
      .identity = "Ceil(x) = -Floor(-x), and the reverse",
      .build = [](const Node& n, Builder& b) -> Outcome {
        return -unary(n.op == "Floor" ? OpId("Ceil") : "Floor", -accept(Types::floats, b.input(0)));
      },
  });
  rules.push_back({
      .name = "floor-via-round",
      .roots = "Floor",
      .accuracy = Accuracy::exact,
      .identity = "Floor(x) = r - [r > x] with r = Round(x)",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        const Expr nearest = unary("Round", x);
        return nearest - indicator(binary("Greater", nearest, x), x.dtype());
      },
  });
  rules.push_back({
      .name = "floor-via-round-and-sign",
      .roots = "Floor",
      .accuracy = Accuracy::exact,
      .identity = "Floor(x) = r - Sign(Relu(r - x)) with r = Round(x), which needs no comparison to keep NaN",
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        const Expr finite = bounded(x);
        const Expr step = heaviside(unary("Round", finite) - finite);
        return unary("Round", x) - step;
      },
  });
  rules.push_back({
      .name = "round-via-floor",
      .roots = "Round",
      .accuracy = Accuracy::exact,
      .identity = "Round(x) = Floor(x) + [the fraction exceeds 1/2, or is 1/2 and the floor is odd]",
      .fires = {"(float[N,8] x) => (y) { y = Round(x) }",
                "(float[N,8] x) => (y) <float k = {8}, float h = {0.25}> "
                "{ a = Mul(x, k) b = Floor(a) c = Mul(b, h) y = Round(c) }"},
      .build = round_via_floor,
  });
  rules.push_back({
      .name = "integer-div-via-floor",
      .roots = "Div",
      .accuracy = Accuracy::exact,
      .identity = "a / b = Sign(a) Sign(b) Floor((|a| + 1/2) / |b|) in float32, for integers with |a| <= 2^20",
      .fires = {"(int8[N,4] na) => (y) <int8[4] b = {1, -3, 7, 100}> { y = Div(na, b) }",
                "(uint8[N,4] na) => (y) <uint8 b = {3}> { y = Div(na, b) }"},
      .declines = {"(int32[3] a) => (y) <int32 b = {3}> { y = Div(a, b) }"},
      .build = integer_div_via_floor,
  });
  rules.push_back({
      .name = "integer-mod-via-div",
      .roots = "Mod",
      .accuracy = Accuracy::exact,
      .identity = "Mod(a, b) = a - (a / b) b, plus b where that has the wrong sign",
      .fires = {"(int32[N,4] na) => (y) <int32[4] b = {1, -3, 7, -100}> { y = Mod(na, b) }",
                "(int64[N,4] na) => (y) <int64 b = {-3}> { y = Mod<fmod = 1>(na, b) }",
                "(int8[N,4] na) => (y) <int8 b = {100}> { y = Mod(na, b) }",
                "(uint8[N,4] na) => (y) <uint8 b = {3}> { y = Mod(na, b) }"},
      .declines = {"(float[3] a, float[3] b) => (y) { y = Mod<fmod = 1>(a, b) }"},
      .build = integer_mod_via_div,
  });
  rules.push_back({
      .name = "float-mod-via-floor",
      .roots = "Mod",
      .accuracy = Accuracy::approximate,
      .identity = "Mod(a, b) = Sign(a) (|a| - Floor(|a / b|) |b|), to within a rounding of a, modulo b",
      .fires = {"(float[N,4] a) => (y) <float b = {-0.5}> { y = Mod<fmod = 1>(a, b) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr size = abs(accept(Types::wide_floats, b.input(0)));
        const Expr period = abs(b.input(1));
        const Expr rest = size - (floor(size / period) * period);
        return bounds(b.input(0)).low >= 0 ? rest : rest * unary("Sign", b.input(0));
      },
  });
  rules.push_back({
      .name = "bit-shift-via-scaling",
      .roots = "BitShift",
      .accuracy = Accuracy::exact,
      .identity = "x << k = x 2^k and x >> k = x / 2^k, for constant amounts",
      .fires = {R"((uint8[N,3] x) => (y) <uint8[3] k = {0, 3, 7}> { y = BitShift<direction = "LEFT">(x, k) })",
                R"((uint32[N,3] x) => (y) <uint32 k = {2}> { y = BitShift<direction = "RIGHT">(x, k) })"},
      .declines = {R"((uint8[3] x) => (y) <uint8 k = {8}> { y = BitShift<direction = "LEFT">(x, k) })"},
      .build = bit_shift_via_scaling,
  });
  rules.push_back({
      .name = "bitwise-not-via-sub",
      .roots = "BitwiseNot",
      .accuracy = Accuracy::exact,
      .identity = "~x = (all bits set) - x",
      .fires = {"(int32[N,3] nx) => (y) { y = BitwiseNot(nx) }", "(uint64[3] nx) => (y) { y = BitwiseNot(nx) }"},
      .build = [](const Node&, Builder& b) -> Outcome { return mirrored(b.input(0)); },
  });
  rules.push_back({
      .name = "bitwise-via-dual",
      .roots = "BitwiseAnd BitwiseOr BitwiseXor",
      .accuracy = Accuracy::exact,
      .identity = "a | b = a - (a & b) + b, a & b = a - (a | b) + b, and a ^ b = (a | b) - (a & b)",
      .fires = {"(int32[N,3] na, int32[3] nb) => (y) { y = BitwiseAnd(na, nb) }",
                "(uint8[N,3] na, uint8[3] nb) => (y) { y = BitwiseOr(na, nb) }",
                "(int8[N,3] na, int8[3] nb) => (y) { y = BitwiseXor(na, nb) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr dual = b.op(n.op == "BitwiseOr" ? OpId("BitwiseAnd") : "BitwiseOr", b.inputs());
        if (n.op == "BitwiseXor") return dual - b.op("BitwiseAnd", b.inputs());
        return (b.input(0) - dual) + b.input(1);
      },
  });
  rules.push_back({
      .name = "low-bits-via-mod",
      .roots = "BitwiseAnd",
      .accuracy = Accuracy::exact,
      .identity = "x & (2^k - 1) = Mod(x, 2^k)",
      .fires = {"(int32[N,3] nx) => (y) <int32 m = {7}> { y = BitwiseAnd(m, nx) }"},
      .declines = {"(int32[3] x) => (y) <int32 m = {6}> { y = BitwiseAnd(x, m) }",
                   "(uint8[3] x) => (y) <uint8 m = {255}> { y = BitwiseAnd(x, m) }"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const auto [x, mask] = with_scalar(b);
        const double period = mask.scalar() + 1;
        int exponent = 0;
        require(std::frexp(period, &exponent) == 0.5 && period <= std::min(highest_value(x.dtype()), 0x1p52),
                "the mask must be 2^k - 1, with 2^k in the type's range");
        return binary("Mod", x, b.constant(x.dtype(), mask.dims(), {period}));
      },
  });
}

}  // namespace onnxfit::math
