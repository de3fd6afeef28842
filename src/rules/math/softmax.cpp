#include "rules/math/axes.hpp"
#include "rules/math/common.hpp"
#include "rules/math/families.hpp"

namespace onnxfit::math {

void add_softmax_rules(Rules& rules) {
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

}  // namespace onnxfit::math
