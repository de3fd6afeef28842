// Reductions in terms of each other.
#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

Outcome log_sum_exp_via_parts(const Node& root, Builder& b) {
  const Reduction r(root, b);
  const Expr x = accept(Types::floats, r.x);
  // A finite shift keeps infinite rows from becoming NaN.
  const Expr peak = clip(reduce("ReduceMax", x, r.axes, true), lowest_value(x.dtype()), highest_value(x.dtype()));
  const Expr y = log(reduce("ReduceSum", exp(x - peak), r.axes, true)) + peak;
  return reshape(y, b.output_shape());
}

Outcome reduction_of_nothing(const Node& root, Builder& b) {
  const Reduction r(root, b);
  const Dim count = size_of_axes(r.x, r.axes);
  if (count == 1) return reshape(r.x, b.output_shape());
  require(product(r.x.shape()) == 0, "it reduces several elements");
  const DType type = r.x.dtype();
  require(is_arithmetic(type) && (count != 0 || root.op != "ReduceMean"), "the mean of nothing is undefined");
  double neutral = root.op == "ReduceProd" ? 1 : 0;
  if (root.is_any("ReduceMax ReduceMin ReduceLogSumExp")) {
    require(is_float(type) || bit_width(type) < 64, "the type's limits must be exact as doubles");
    const bool from_above = root.op == "ReduceMin";
    neutral = from_above ? highest_value(type) : lowest_value(type);
    if (is_float(type)) neutral *= infinity;
  }
  return b.fill(type, b.output_shape(), neutral);
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules.push_back({
      .name = "reduction-via-sum",
      .roots = "ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum",
      .identity = "L1 = Sum(|x|), SumSquare = Sum(x x), L2 = Sqrt(Sum(x x)) and LogSum = Log(Sum(x))",
      .fires = {"(float[N,3,4] x) => (y) <int64[2] a = {0, -1}> { y = ReduceL1<keepdims = 0>(x, a) }",
                "(float[N,3,4] x) => (y) <int64[1] a = {1}> { y = ReduceL2(x, a) }",
                "(int32[N,3] nx) => (y) { y = ReduceSumSquare(nx) }",
                "(float[N,3] x) => (y) <int64[1] a = {1}> { p = Abs(x) y = ReduceLogSum(p, a) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        Expr x = accept(n.is_any("ReduceL2 ReduceLogSum") ? Types::wide_floats : Types::signed_numbers, b.input(0));
        if (n.op != "ReduceLogSum") x = n.op == "ReduceL1" ? abs(x) : x * x;
        const Expr sum = b.op("ReduceSum", b.input(1) ? Exprs{x, b.input(1)} : Exprs{x}, n.attributes);
        if (n.op == "ReduceLogSum") return log(sum);
        return n.op == "ReduceL2" ? sqrt(sum) : sum;
      },
  });
  rules.push_back({
      .name = "log-sum-exp-via-max",
      .roots = "ReduceLogSumExp",
      .identity = "LogSumExp(x) = m + Log(Sum(Exp(x - m))) with m = Max(x), which cannot overflow",
      .fires = {"(float[N,3,4] x) => (y) <int64[1] a = {1}> { y = ReduceLogSumExp(x, a) }",
                "(double[N,3] x) => (y) { y = ReduceLogSumExp<keepdims = 0>(x) }"},
      .build = log_sum_exp_via_parts,
  });
  rules.push_back({
      .name = "sum-via-mean",
      .roots = "ReduceSum",
      .identity = "Sum(x) = Mean(x) n",
      .fires = {"(float[N,3,4] x) => (y) <int64[2] a = {0, 2}> { y = ReduceSum<keepdims = 0>(x, a) }",
                "(float[N,3] x) => (y) <int64[1] a = {1}> { y = ReduceSum(x, a) }"},
      .declines = {"(float[2,0] x) => (y) { y = ReduceSum(x) }", "(int32[3] x) => (y) { y = ReduceSum(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Reduction r(n, b);
        require(size_of_axes(r.x, r.axes) != 0, "the axes must not be empty");
        const Expr mean = r.apply("ReduceMean", accept(Types::wide_floats, r.x));
        // A sum of whole numbers must stay whole for whatever counts on it.
        const Expr sum = mean * size_as(b, r.x.dtype(), size_of_axes(r.x, r.axes));
        const Range range = range_of(*n.output());
        if (!holds_whole_numbers(r.x.dtype(), range)) return sum;
        require(range.within(-0x1p20, 0x1p20), "it would make whole numbers inexact");
        return clip(floor(sum + 0.5), range.low, range.high);
      },
  });
  rules.push_back({
      .name = "mean-via-sum",
      .roots = "ReduceMean",
      .identity = "Mean(x) = Sum(x) / n, and 0 over an axis that turns out empty, as in ONNX Runtime",
      .fires = {"(float[N,3,4] x) => (y) <int64[2] a = {0, 2}> { y = ReduceMean<keepdims = 0>(x, a) }",
                "(int32[N,3] nx) => (y) <int64[1] a = {1}> { y = ReduceMean(nx, a) }",
                "(int32[N,3] nx) => (y) { y = ReduceMean(nx) }"},
      .declines = {"(float16[3] x) => (y) { y = ReduceMean(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Reduction r(n, b);
        require(size_of_axes(r.x, r.axes) != 0, "the axes must not be empty");
        accept(is_float(r.x.dtype()) ? Types::wide_floats : Types::signed_numbers, r.x);
        const Expr sum = r.apply("ReduceSum", r.x);
        const Expr count = size_as(b, r.x.dtype(), size_of_axes(r.x, r.axes));
        return sum / (count.is_constant() ? count : at_least(count, 1));
      },
  });
  rules.push_back({
      .name = "reduction-mirrored",
      .roots = "ReduceMax ReduceMin",
      .accuracy = Accuracy::exact,
      .identity = "ReduceMax(x) = -ReduceMin(-x), and the reverse",
      .fires = {"(float[N,3,4] x) => (y) <int64[1] a = {1}> { y = ReduceMax<keepdims = 0>(x, a) }",
                "(uint8[N,3] nx) => (y) { y = ReduceMin(nx) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        Exprs operands = b.inputs();
        operands[0] = mirrored(accept(Types::ordered_numbers, operands[0]));
        return mirrored(b.op(n.op == "ReduceMax" ? OpId("ReduceMin") : "ReduceMax", operands, n.attributes));
      },
  });
  constexpr OpSet basic = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceLogSumExp";
  rules.push_back({
      .name = "reduction-of-nothing",
      .roots = basic,
      .accuracy = Accuracy::exact,
      .identity = "Reducing one element changes only the shape, and reducing none gives the neutral element",
      .fires = {"(float[N,1,4] x) => (y) <int64[1] a = {1}> { y = ReduceLogSumExp<keepdims = 0>(x, a) }",
                "(float[N,3] x) => (y) { y = ReduceSum<noop_with_empty_axes = 1>(x) }",
                "(float[2,0] x) => (y) <int64[1] a = {1}> { y = ReduceMax(x, a) }",
                "(float[2,0] x) => (y) <int64[1] a = {1}> { y = ReduceProd(x, a) }"},
      .declines = {"(float[2] x) => (y) { y = ReduceSum(x) }"},
      .build = reduction_of_nothing,
  });
  rules.push_back({
      .name = "reduction-with-other-keepdims",
      .roots = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ArgMax ArgMin",
      .accuracy = Accuracy::exact,
      .identity = "Keeping the reduced axes or not differs by a Reshape",
      .fires = {"(float[N,3,4] x) => (y) <int64[1] a = {1}> { y = ReduceMax<keepdims = 0>(x, a) }",
                "(float[N,3,4] x) => (y) { y = ArgMin<axis = -2>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return reshape(b.like(n, b.inputs(), {{"keepdims", n.int_attr("keepdims") == 0}}), b.output_shape());
      },
  });
  rules.push_back({
      .name = "reduction-of-longer-axes",
      .roots = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd",
      .identity = "An axis of size 1 need not be reduced",
      .fires = {"(float[1,N,4] x) => (y) <int64[2] a = {0, 2}> { y = ReduceSum<keepdims = 0>(x, a) }",
                "(float[1,3] x) => (y) <int64[1] a = {0}> { y = ReduceMax(x, a) }"},
      .declines = {"(float[2,3] x) => (y) { y = ReduceSum(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        Reduction r(n, b);
        require(std::erase_if(r.axes, [&](int64_t axis) { return r.x.dim(axis) == 1; }) > 0,
                "an axis must have size 1");
        return reshape(r.apply(n.op, r.x), b.output_shape());
      },
  });
  rules.push_back({
      .name = "reduction-by-axis",
      .roots = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd",
      .identity = "Several axes are reduced one at a time",
      .fires = {"(float[N,3,4] x) => (y) <int64[2] a = {0, 2}> { y = ReduceMean<keepdims = 0>(x, a) }",
                "(float[N,3] x) => (y) { y = ReduceMax(x) }"},
      .declines = {"(float[3] x) => (y) { y = ReduceSum(x) }", "(int32[3,3] x) => (y) { y = ReduceMean(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Reduction r(n, b);
        require(r.axes.size() > 1, "it must reduce several axes");
        Expr y = n.is_any("ReduceMax ReduceMin") ? r.x : accept(Types::wide_floats, r.x);
        for (size_t i = r.axes.size(); i-- > 0;) y = reduce(n.op, y, {r.axes[i]}, r.keeps_dims);
        return y;
      },
  });
  rules.push_back({
      .name = "reduction-over-rows",
      .roots = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd",
      .identity = "Any axes are reduced as the last axis of a matrix",
      .fires = {"(float[N,3,4] x) => (y) <int64[2] a = {0, 2}> { y = ReduceSum(x, a) }",
                "(float[N,3,4] x) => (y) <int64[1] a = {1}> { y = ReduceMin<keepdims = 0>(x, a) }"},
      .declines = {"(float[2,3] x) => (y) <int64[1] a = {1}> { y = ReduceSum(x, a) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Reduction r(n, b);
        require(r.x.rank() != 2 || r.axes != Ints{1}, "it has this form already");
        const Lanes lanes = lanes_along(r.x, r.axes, true);
        return reshape(reduce(n.op, reshape(lanes.x, {lanes.outer, lanes.length}), {1}, true), b.output_shape());
      },
  });
  rules.push_back({
      .name = "reduction-over-channels",
      .roots = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd",
      .identity = "Any axes are reduced as the channels of a 4-D tensor",
      .fires = {"(float[N,3,4] x) => (y) <int64[1] a = {1}> { y = ReduceMax<keepdims = 0>(x, a) }",
                "(float[N,3,4,2,2] x) => (y) <int64[2] a = {1, 3}> { y = ReduceMean(x, a) }"},
      .declines = {"(float[2,3,4,5] x) => (y) <int64[1] a = {1}> { y = ReduceSum(x, a) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Reduction r(n, b);
        require(r.x.rank() != 4 || r.axes != Ints{1}, "it has this form already");
        const Lanes lanes = lanes_along(r.x, r.axes);
        const Expr image = reshape(lanes.x, {lanes.outer, lanes.length, lanes.inner, 1});
        return reshape(reduce(n.op, image, {1}, true), b.output_shape());
      },
  });
}

}  // namespace onnxfit::math
