#include <algorithm>

#include "ops/patterns/matcher.hpp"
#include "rules/float16.hpp"
#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// A lower bound on scores that counts a product as 0: only a mask brings minus infinity on purpose.
double lowest_by_design(const Value& scores, int depth = 0) {
  const Node* node = depth < 8 ? scores.producer() : nullptr;
  const auto behind = [&](size_t slot) { return lowest_by_design(*node->input(slot), depth + 1); };
  if (node && is_heavy(*node)) return 0;
  if (node && (is_view(*node) || node->is_any("Expand Slice Transpose"))) return behind(0);
  if (node && node->op == "Add") return behind(0) + behind(1);
  if (node && node->op == "Where") return std::min(behind(1), behind(2));
  if (node && node->is_any("Mul Div") && node->input(1)->scalar() > 0 && behind(0) == 0) return 0;
  if (node && node->op == "Mul" && range_of(*node->input(1)).within(0, 1) && behind(0) == 0) return 0;
  const bool is_table = scores.known && scores.known->size() > 0 && scores.known->size() <= (1 << 22);
  return is_table ? std::ranges::min(scores.known->doubles()) : range_of(scores).low;
}

/// PyTorch's attention turns the NaN of a wholly masked row into zeros.
Outcome safe_softmax(const Node& n, Builder& b, bool scores_may_be_nan, std::optional<DType> arithmetic = {}) {
  static const Capture weights;
  static const Matcher pattern = where(unary("IsNaN", weights(unary("Softmax", Matcher()))), 0, weights);
  if (!pattern.match(n.output())) return Declined{};
  const Node* softmax = n.input(2)->producer();
  const Expr x = accept(Types::floats, b.use(softmax->input(0)));
  require(x.shape() == b.output_shape(), "the zero must not add axes");
  if (may_be_nan(x) != scores_may_be_nan) return Declined{};
  if (lowest_by_design(*softmax->input(0)) >= lowest_value(x.dtype())) return b.like(*softmax, {x});
  const double lowest = lowest_value(arithmetic.value_or(x.dtype()));

  // An extra score takes all the weight of such a row. The lowest finite ones first make room for it.
  const int64_t axis = normal_axis(softmax->int_attr("axis"), x.rank());
  Shape one = x.shape();
  one[axis] = 1;
  const Expr raised = binary("Max", x, (x * 0.5) + (lowest / 4));
  return slice(b.like(*softmax, {concat({raised, b.fill(x.dtype(), one, lowest)}, axis)}), axis, 0, -1);
}

}  // namespace

void add_softmax_rules(Rules& rules) {
  rules.push_back({
      .name = "log-softmax-of-one",
      .roots = "LogSoftmax",
      .identity = "Along an axis of size 1, LogSoftmax(x) = x - x",
      .fires = {"(float[N,1,3] x) => (y) { y = LogSoftmax<axis = 1>(x) }"},
      .declines = {"(float[1,3] x) => (y) { y = LogSoftmax(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(b.input(0).dim(axis_of(n, b)) == 1, "the axis must have size 1");
        return b.input(0) - b.input(0);
      },
  });
  constexpr std::string_view of_input =
      "(float[N,3] x) => (y) <float z = {0}> { s = Softmax(x) c = IsNaN(s) y = Where(c, z, s) }";
  rules.push_back({
      .name = "safe-softmax",
      .roots = "Where",
      .kind = Rule::Kind::fusion,
      .identity = "Where(IsNaN(s), 0, s) is s = Softmax(x) with one more, very low, score; or s itself if no mask is "
                  "-inf. For scores that are not NaN or +inf.",
      .fires =
          {"(float[N,3] x, float[3,3] W) => (y) <float z = {0}, float[3,1,3] m = {-inf,-inf,-inf, -3.4028235e38,-inf,"
           "-3.4028235e38, 0,-inf,0}> { p = MatMul(x, W) a = Add(p, m) s = Softmax(a) c = IsNaN(s) y = Where(c, z, s) "
           "}",
           "(float[N,3] x, float[3,2] W) => (y) <float z = {0}> "
           "{ a = MatMul(x, W) s = Softmax(a) c = IsNaN(s) y = Where(c, z, s) }"},
      .declines = {"(float[2,3] x) => (y) <float z = {1}> { s = Softmax(x) c = IsNaN(s) y = Where(c, z, s) }",
                   of_input},
      .build = [](const Node& n, Builder& b) { return safe_softmax(n, b, false); },
  });
  rules.push_back({
      .name = "safe-softmax-without-nan",
      .roots = "Where",
      .kind = Rule::Kind::fusion,
      .accuracy = Accuracy::approximate,
      .identity = "The same for any scores: wrong only where one is NaN or +inf",
      .fires = {of_input},
      .build = [](const Node& n, Builder& b) { return safe_softmax(n, b, true); },
  });
  rules.push_back({
      .name = "softmax-via-exp",
      .roots = "Softmax LogSoftmax",
      .identity = "Softmax(x) = Exp(s) / Sum(Exp(s)) and LogSoftmax(x) = s - Log(Sum(Exp(s))), with s = x - Max(x)",
      .fires = {"(float[N,3,4] x) => (y) { y = Softmax<axis = 1>(x) }", "(float[3,N] x) => (y) { y = LogSoftmax(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        const Ints axes{axis_of(n, b)};
        const Expr shifted = x - reduce("ReduceMax", x, axes, true);
        const Expr weights = exp(shifted);
        const Expr total = reduce("ReduceSum", weights, axes, true);
        return n.op == "Softmax" ? weights / total : shifted - log(total);
      },
  });
  rules.push_back({
      .name = "softmax-via-log-softmax",
      .roots = "Softmax",
      .identity = "Softmax(x) = Exp(LogSoftmax(x))",
      .fires = {"(float[N,3,4] x) => (y) { y = Softmax<axis = 0>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return exp(unary("LogSoftmax", accept(Types::wide_floats, b.input(0)), n.attributes));
      },
  });
  rules.push_back({
      .name = "softmax-on-last-axis",
      .roots = "Softmax LogSoftmax Hardmax",
      .identity = "Any axis is transposed to the end and back",
      .fires = {"(float[N,3,4] x) => (y) { y = Softmax<axis = 1>(x) }",
                "(float[3,N] x) => (y) { y = Hardmax<axis = 0>(x) }"},
      .declines = {"(float[2,3] x) => (y) { y = Softmax<axis = 1>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const int64_t axis = axis_of(n, b);
        const int64_t last = b.input(0).rank() - 1;
        require(axis != last, "it has this form already");
        return move_axis(unary(n.op, move_axis(b.input(0), axis, last), {{"axis", last}}), last, axis);
      },
  });
  rules.push_back({
      .name = "softmax-over-rows",
      .roots = "Softmax LogSoftmax Hardmax",
      .identity = "The last axis is normalised as the rows of a matrix",
      .fires = {"(float[N,3,4] x) => (y) { y = LogSoftmax(x) }", "(float[3,1] x) => (y) { y = Softmax<axis = 0>(x) }"},
      .declines = {"(float[2,3] x) => (y) { y = Softmax(x) }", "(float[2,3,4] x) => (y) { y = Softmax<axis = 1>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Lanes lanes = lanes_along(b.input(0), {axis_of(n, b)});
        require(lanes.inner == 1, "the axis must be the last");
        require(lanes.x.rank() != 2 || axis_of(n, b) != 1, "it has this form already");
        return reshape(unary(n.op, reshape(lanes.x, {lanes.outer, lanes.length}), {{"axis", 1}}), b.output_shape());
      },
  });
}

void adapt_softmax_rules_to_float16(Rules& rules) {
  replace_build(rules, "safe-softmax",
                [](const Node& n, Builder& b) { return safe_softmax(n, b, false, DType::float16); });
  replace_build(rules, "safe-softmax-without-nan",
                [](const Node& n, Builder& b) { return safe_softmax(n, b, true, DType::float16); });
}

}  // namespace onnxfit::math
