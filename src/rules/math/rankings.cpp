// The positions of extremes: ArgMax, ArgMin, TopK and Hardmax.
#include "ir/symbols.hpp"
#include "rules/math/common.hpp"
#include "rules/math/nan_guard.hpp"

namespace onnxfit::math {
namespace {

/// Ranking by counting compares all pairs.
constexpr int64_t most_ranked = 64;

Expr arg_extreme(bool largest, Expr x, int64_t axis) {
  return unary(largest ? OpId("ArgMax") : "ArgMin", x, {{"axis", axis}, {"keepdims", 1}});
}

Outcome arg_via_reduction(const Node& root, Builder& b) {
  const Expr x = accept(Types::ordered_numbers, b.input(0));
  const int64_t axis = axis_of(root, b);
  const auto last = static_cast<double>(x.size(axis) - 1);
  if (last == 0) return b.fill(DType::int64, b.output_shape(), 0);
  const bool largest = root.op == "ArgMax";
  const Expr extreme = reduce(largest ? OpId("ReduceMax") : "ReduceMin", x, {axis}, true);
  const Expr hits = indicator(binary(largest ? OpId("GreaterOrEqual") : "LessOrEqual", x, extreme), DType::float32);
  const bool takes_last = root.int_attr("select_last_index") != 0;
  const Expr places = positions_along(x, axis, DType::float32);
  const Expr best = reduce("ReduceMax", hits * (takes_last ? places : last - places), {axis}, true);
  return cast(reshape(takes_last ? best : last - best, b.output_shape()), DType::int64);
}

Outcome last_arg_via_reversal(const Node& root, Builder& b) {
  require(root.int_attr("select_last_index") != 0, "it selects the first index already");
  const int64_t axis = axis_of(root, b);
  const int64_t size = b.input(0).size(axis);
  const Expr first = b.like(root, {slice(b.input(0), axis, -1, -size - 1, -1)}, {{"select_last_index", 0}});
  return static_cast<double>(size - 1) - first;
}

Outcome top_k_via_counting(const Node& root, Builder& b) {
  const Expr x = accept(Types::numbers, b.input(0));
  const int64_t axis = axis_of(root, b);
  const int64_t size = x.size(axis);
  const auto k = static_cast<int64_t>(b.input(1).scalar());
  require(k > 1 && size <= most_ranked, "k must exceed 1, and the axis have at most 64 elements");
  const bool largest = root.int_attr("largest") != 0;

  // NaN would lose to nothing, and take a rank that another element has too.
  const Expr keys = may_be_nan(x) ? where(binary("Equal", x, x), x, scalar_like(x, largest ? -infinity : infinity)) : x;
  // Rivals lie along `axis` and candidates along the next. An earlier rival also wins a tie.
  const Expr rivals = unsqueeze(keys, {axis + 1});
  const Expr candidates = unsqueeze(keys, {axis});
  const Expr rival_places = positions_along(rivals, axis, DType::float32);
  const Expr places = positions_along(candidates, axis + 1, DType::float32);
  const Expr better = binary(largest ? OpId("Greater") : "Less", rivals, candidates);
  const Expr tied = both(binary("Equal", rivals, candidates), binary("Less", rival_places, places));
  const Expr ranks = reduce("ReduceSum", indicator(either(better, tied), DType::float32), {axis}, true);

  const Expr is_picked = binary("Equal", ranks, slice(rival_places, 0, 0, k));
  const Expr picks = reduce("ReduceMax", indicator(is_picked, DType::float32) * places, {axis + 1}, false);
  const Expr indices = cast(picks, DType::int64);
  return Exprs{b.op("GatherElements", {x, indices}, {{"axis", axis}}), indices};
}

}  // namespace

void add_ranking_rules(Rules& rules) {
  rules.push_back({
      .name = "arg-mirrored",
      .roots = "ArgMax ArgMin",
      .accuracy = Accuracy::exact,
      .identity = "ArgMin(x) = ArgMax(-x), and the reverse",
      .fires = {"(float[N,5] x) => (y) { y = ArgMin<axis = 1, select_last_index = 1>(x) }",
                "(uint8[N,5] nx) => (y) { y = ArgMax<keepdims = 0>(nx) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return unary(n.op == "ArgMax" ? OpId("ArgMin") : "ArgMax", mirrored(accept(Types::numbers, b.input(0))),
                     n.attributes);
      },
  });
  add_nan_guarded<arg_via_reduction>(
      rules,
      {
          .name = "arg-via-reduction",
          .roots = "ArgMax ArgMin",
          .accuracy = Accuracy::exact,
          .identity = "ArgMax(x) is the extreme position among those where x reaches ReduceMax(x), unless x may be NaN",
          .fires = {"(float[N,5] s) => (y) <float z = {0}> { n = IsNaN(s) x = Where(n, z, s) y = ArgMax<axis = 1>(x) }",
                    "(int32[4,N] nx) => (y) { y = ArgMin<keepdims = 0, select_last_index = 1>(nx) }",
                    "(int32[N,1] nx) => (y) { y = ArgMax<axis = 1>(nx) }"},
          .declines = {"(int32[N] x) => (y) { y = ArgMax(x) }"},
      },
      {"arg-via-reduction-without-nan", {"(float[N,5] x) => (y) { y = ArgMax<axis = 1>(x) }"}});
  add_nan_guarded<last_arg_via_reversal>(
      rules,
      {
          .name = "last-arg-via-reversal",
          .roots = "ArgMax ArgMin",
          .accuracy = Accuracy::exact,
          .identity = "The last extreme of x is at n - 1 - (the first extreme of x reversed), unless x may be NaN",
          .fires = {"(int32[N,5] nx) => (y) { y = ArgMax<axis = -1, select_last_index = 1>(nx) }"},
          .declines = {"(int32[3] x) => (y) { y = ArgMax(x) }"},
      },
      {"last-arg-via-reversal-without-nan",
       {"(float[N,5] x) => (y) { y = ArgMax<axis = -1, select_last_index = 1>(x) }"}});
  rules.push_back({
      .name = "arg-via-top-k",
      .roots = "ArgMax ArgMin",
      .accuracy = Accuracy::exact,
      .identity = "ArgMax(x) is the index of TopK(x, 1)",
      .fires = {"(float[4,5] x) => (y) { y = ArgMin<axis = 1, keepdims = 0>(x) }"},
      .declines = {"(float[3] x) => (y) { y = ArgMax<select_last_index = 1>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.int_attr("select_last_index") == 0, "TopK selects the first index");
        require(provably_positive(product(b.input(0).shape())), "it may be empty, which crashes ONNX Runtime's TopK");
        const Exprs top = b.op_with_outputs("TopK", {accept(Types::signed_numbers, b.input(0)), b.ints({1})}, 2,
                                            {{"axis", axis_of(n, b)}, {"largest", n.op == "ArgMax"}});
        return reshape(top[1], b.output_shape());
      },
  });
  rules.push_back({
      .name = "top-one-via-arg",
      .roots = "TopK",
      .accuracy = Accuracy::exact,
      .identity = "TopK(x, 1) = (ReduceMax(x), ArgMax(x))",
      .fires = {"(float[N,5] x) => (y, i) <int64[1] k = {1}> { y, i = TopK(x, k) }",
                "(int32[4,N] nx) => (y, i) <int64[1] k = {1}> { y, i = TopK<axis = 0, largest = 0>(nx, k) }"},
      .declines = {"(float[5] x) => (y, i) <int64[1] k = {2}> { y, i = TopK(x, k) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(b.input(1).scalar() == 1, "k must be 1");
        const Expr x = accept(Types::signed_numbers, b.input(0));
        const bool largest = n.int_attr("largest") != 0;
        return Exprs{reduce(largest ? OpId("ReduceMax") : "ReduceMin", x, {axis_of(n, b)}, true),
                     arg_extreme(largest, x, axis_of(n, b))};
      },
  });
  rules.push_back({
      .name = "top-k-via-counting",
      .roots = "TopK",
      .accuracy = Accuracy::exact,
      .identity = "An element's rank is the number of elements that beat it, on a short axis; NaN comes last",
      .fires = {"(float[N,5] x) => (y, i) <int64[1] k = {3}> { y, i = TopK(x, k) }",
                "(int32[6,N] nx) => (y, i) <int64[1] k = {4}> { y, i = TopK<axis = 0, largest = 0>(nx, k) }"},
      .declines = {"(float[100] x) => (y, i) <int64[1] k = {2}> { y, i = TopK(x, k) }"},
      .build = top_k_via_counting,
  });
  rules.push_back({
      .name = "smallest-via-largest",
      .roots = "TopK",
      .accuracy = Accuracy::exact,
      .identity = "The smallest elements of x are the largest of -x",
      .fires = {"(float[N,5] x) => (y, i) <int64[1] k = {3}> { y, i = TopK<largest = 0>(x, k) }"},
      .declines = {"(float[5] x) => (y, i) <int64[1] k = {2}> { y, i = TopK(x, k) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.int_attr("largest") == 0, "it takes the largest already");
        const Exprs top = b.op_with_outputs("TopK", {mirrored(accept(Types::numbers, b.input(0))), b.input(1)}, 2,
                                            {{"axis", n.int_attr("axis")}});
        return Exprs{mirrored(top[0]), top[1]};
      },
  });
  rules.push_back({
      .name = "hardmax-via-arg",
      .roots = "Hardmax",
      .accuracy = Accuracy::exact,
      .identity = "Hardmax(x) = [position = ArgMax(x)]",
      .fires = {"(float[N,4,2] x) => (y) { y = Hardmax<axis = 1>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        const int64_t axis = axis_of(n, b);
        require(x.size(axis) > 0, "the axis must not be empty");
        return indicator(binary("Equal", arg_extreme(true, x, axis), positions_along(x, axis, DType::int64)),
                         x.dtype());
      },
  });
}

}  // namespace onnxfit::math
