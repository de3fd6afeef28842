// Other spellings of elementwise operators, for targets that broadcast poorly.
#include <algorithm>

#include "ir/symbols.hpp"
#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// x k + c, with one k and one c for each channel of a tensor of rank 2 or more.
struct ChannelAffine {
  Expr x;
  Expr scale;
  Expr shift;
};

ChannelAffine channel_affine(const Node& root, Builder& b) {
  const auto [x, constant] = with_constant(b);
  accept(Types::narrow_floats, x);
  require(x.rank() >= 2 && x.shape() == b.output_shape(), "the constant must broadcast to a tensor with channels");
  const int64_t channels = x.size(1);
  const int64_t count = constant.tensor().size();
  const int64_t channel_axis = constant.rank() - x.rank() + 1;
  require(count == 1 || (channel_axis >= 0 && constant.size(channel_axis) == count),
          "the constant must vary only along the channels");
  require(channels <= 1 << 16, "there are too many channels");
  std::vector<double> values = constant.doubles();
  if (count == 1) values.assign(channels, values.front());
  const Expr given = b.constant(x.dtype(), {channels}, values);
  const Expr neutral = uniform(b, x.dtype(), channels, root.op == "Mul" ? 0 : 1);
  return root.op == "Mul" ? ChannelAffine{x, given, neutral} : ChannelAffine{x, neutral, given};
}

Outcome affine_via_batch_norm(const Node& root, Builder& b) {
  const auto [x, scale, shift] = channel_affine(root, b);
  // Some runtimes refuse a zero epsilon. These two add up to 1 exactly, even in float16.
  constexpr double epsilon = 0x1p-10;
  const auto all = [&](double value) { return uniform(b, x.dtype(), x.size(1), value); };
  return b.op("BatchNormalization", {x, scale, shift, all(0), all(1 - epsilon)}, {{"epsilon", epsilon}});
}

Outcome affine_via_conv(const Node& root, Builder& b) {
  const auto [x, scale, shift] = channel_affine(root, b);
  require(x.rank() == 4, "the rank must be 4");
  require(provably_positive(x.dim(2) * x.dim(3)), "the image may be empty, which a Conv cannot take");
  return scaling_conv(x, scale, shift);
}

/// The root on operands that `reform` may have changed. Declines if it changed none.
Outcome with_reformed_operands(const Node& root, Builder& b, Expr (*reform)(Expr)) {
  Exprs operands = b.inputs();
  bool changed = false;
  for (Expr& operand : operands) {
    const Expr reformed = reform(operand);
    changed = changed || reformed.shape() != operand.shape();
    operand = reformed;
  }
  if (!changed) return decline("its operands have this form already");
  const Expr y = b.like(root, operands);
  return reshape(y, b.output_shape());
}

Expr with_full_rank(Expr x) { return reshape(x, at_rank(x.shape(), x.builder().output_shape().size())); }

Expr without_leading_ones(Expr x) {
  if (!x.is_constant()) return x;
  const Shape& shape = x.shape();
  return reshape(x, Shape(std::find_if(shape.begin(), shape.end(), [](const Dim& d) { return d != 1; }), shape.end()));
}

}  // namespace

void add_broadcast_rules(Rules& rules) {
  // Only those that targets have but broadcast poorly. For the rest, such as Mod, these rules would use up the search.
  constexpr OpSet broadcasting = "Add Sub Mul Div Pow Max Min Sum Less Greater Equal Where PRelu";
  rules.push_back({
      .name = "operands-swapped",
      .roots = "Add Mul Max Min Equal",
      .accuracy = Accuracy::exact,
      .identity = "a + b = b + a, with the constant or the smaller operand last",
      .fires = {"(float[3] A, float[N,3] b) => (y) { y = Add(A, b) }",
                "(float[2,1] a, float[2,3] b) => (y) { y = Mul(a, b) }"},
      .declines = {"(float[2,3] a, float[3] B) => (y) { y = Add(a, B) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.inputs().size() == 2, "it must have two operands");
        const Expr first = b.input(0);
        const Expr second = b.input(1);
        require(!second.is_constant() &&
                    (first.is_constant() || (first.shape() != b.output_shape() && second.shape() == b.output_shape())),
                "its operands are in this order already");
        return b.like(n, {second, first});
      },
  });
  rules.push_back({
      .name = "operands-of-equal-rank",
      .roots = broadcasting,
      .accuracy = Accuracy::exact,
      .only_reshapes = true,
      .identity = "Broadcasting's leading axes of size 1 are written out",
      .fires = {"(float[N,3,4] a, float[3,1] B) => (y) { y = Sub(a, B) }",
                "(bool[4] c, float[N,4] a, float b) => (y) { y = Where(c, a, b) }"},
      .declines = {"(float[2,3] a, float[1,3] b) => (y) { y = Add(a, b) }"},
      .build = [](const Node& n, Builder& b) -> Outcome { return with_reformed_operands(n, b, with_full_rank); },
  });
  rules.push_back({
      .name = "constants-of-least-rank",
      .roots = broadcasting,
      .accuracy = Accuracy::exact,
      .only_reshapes = true,
      .identity = "A constant operand's leading axes of size 1 are left to broadcasting",
      .fires = {"(float[N,3,4,4] a, float[1,3,1,1] B) => (y) { y = PRelu(a, B) }",
                "(float[3] a, float[1,1] B) => (y) { y = Mul(a, B) }"},
      .declines = {"(float[2,3] a, float[3] B) => (y) { y = Add(a, B) }"},
      .build = [](const Node& n, Builder& b) -> Outcome { return with_reformed_operands(n, b, without_leading_ones); },
  });
  rules.push_back({
      .name = "operands-of-equal-shape",
      .roots = broadcasting,
      .accuracy = Accuracy::exact,
      .only_reshapes = true,
      .identity = "Broadcasting is written out with Expand",
      .fires = {"(float[N,1,4] a, float[3,1] b) => (y) { y = Div(a, b) }",
                "(float[2,3] a, float[3] B) => (y) { y = Max(a, B) }"},
      .declines = {"(float[2,3] a, float[2,3] b) => (y) { y = Add(a, b) }"},
      .build = [](const Node& n, Builder& b) -> Outcome { return with_reformed_operands(n, b, broadcast_to_output); },
  });
  const std::vector<std::string_view> by_channel{"(float[N,3,4,2] x, float[3,1,1] K) => (y) { y = Mul(K, x) }",
                                                 "(float[N,3,4,2] x, float K) => (y) { y = Add(x, K) }"};
  const std::vector<std::string_view> by_column{"(float[2,3,3,3] x, float[3] K) => (y) { y = Mul(x, K) }"};
  rules.push_back({
      .name = "affine-via-batch-norm",
      .roots = "Mul Add",
      .identity = "A constant scale or shift for each channel is a BatchNormalization",
      .fires = by_channel,
      .declines = by_column,
      .build = affine_via_batch_norm,
  });
  rules.push_back({
      .name = "affine-via-conv",
      .roots = "Mul Add",
      .identity = "A constant scale or shift for each channel is a depthwise 1 x 1 Conv",
      .fires = by_channel,
      .declines = by_column,
      .build = affine_via_conv,
  });
}

}  // namespace onnxfit::math
