// Operators that take class labels: OneHot and the losses.
#include <string>

#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

Outcome one_hot_via_equal(const Node& root, Builder& b) {
  const Expr values = accept(Types::signed_numbers, b.input(2));
  const auto depth = static_cast<int64_t>(b.input(1).scalar());
  require(depth > 0 && depth <= 1 << 20, "the depth must lie in [1, 2^20]");
  const int64_t rank = b.input(0).rank() + 1;
  const int64_t axis = normal_axis(root.int_attr("axis"), rank);
  const Expr labels = unsqueeze(cast(b.input(0), DType::int64), {axis});
  const auto is_among = [&](int64_t first) {
    return binary("Equal", labels, along_axis(b.ints(iota(first, first + depth)), axis, rank));
  };
  const Expr from_start = is_among(0);
  const Expr is_hot = bounds(labels).low >= 0 ? from_start : either(from_start, is_among(-depth));
  return where(is_hot, slice(values, 0, 1, 2), slice(values, 0, 0, 1));
}

Expr negative_log_likelihood(const Node& root, Builder& b, Expr log_probabilities) {
  const Expr ignored = root.has_attr("ignore_index") ? binary("Equal", cast(b.input(1), DType::int64),
                                                              reshape(b.ints({root.int_attr("ignore_index")}), {}))
                                                     : Expr();
  const auto unless_ignored = [&](Expr x) { return ignored ? where(ignored, scalar_like(x, 0), x) : x; };
  const Expr labels = unless_ignored(b.input(1));
  const Expr weights = b.input(2) ? b.op("Gather", {b.input(2), labels}) : Expr();
  const Expr surprise =
      -squeeze(b.op("GatherElements", {log_probabilities, unsqueeze(labels, {1})}, {{"axis", 1}}), {1});
  const Expr losses = unless_ignored(weights ? surprise * weights : surprise);

  const std::string reduction = root.string_attr("reduction");
  if (reduction == "none") return losses;
  const Ints axes = iota(0, losses.rank());
  if (reduction == "mean" && !weights && !ignored) return reduce("ReduceMean", losses, axes, false);
  const Expr total = reduce("ReduceSum", losses, axes, false);
  if (reduction == "sum") return total;
  return total / reduce("ReduceSum", unless_ignored(weights ? weights : scalar_like(losses, 1)), axes, false);
}

}  // namespace

void add_label_rules(Rules& rules) {
  rules.push_back({
      .name = "one-hot-via-equal",
      .roots = "OneHot",
      .accuracy = Accuracy::exact,
      .identity = "OneHot(i) = Where(i = position, on, off), where a negative i counts from the end",
      .fires = {"(int64[N,3] ni) => (y) <int64 d = {4}, float[2] v = {-1, 2}> { y = OneHot<axis = 1>(ni, d, v) }"},
      .declines = {"(int64[3] i, int64 d) => (y) <float[2] v = {0, 1}> { y = OneHot(i, d, v) }"},
      .build = one_hot_via_equal,
  });
  rules.push_back({
      .name = "loss-via-gather",
      .roots = "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
      .identity = "The loss gathers each label's weighted log-probability, which cross entropy takes from LogSoftmax",
      .fires =
          {"(float[2,3,2] x) => (y) <int64[2,2] t = {0, 2, 1, 1}, float[3] w = {1, 2, 3}> "
           "{ y = NegativeLogLikelihoodLoss<ignore_index = 2>(x, t, w) }",
           "(float[3,4] x) => (y, p) <int64[3] t = {0, 3, -9}> "
           "{ y, p = SoftmaxCrossEntropyLoss<ignore_index = -9>(x, t) }",
           R"((float[2,4] x) => (y) <int32[2] t = {0, 3}> { y = SoftmaxCrossEntropyLoss<reduction = "none">(x, t) })"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        if (n.op == "NegativeLogLikelihoodLoss") return negative_log_likelihood(n, b, x);
        const Expr log_probabilities = unary("LogSoftmax", x, {{"axis", 1}});
        const Expr loss = negative_log_likelihood(n, b, log_probabilities);
        return n.output(1) ? Exprs{loss, log_probabilities} : Exprs{loss};
      },
  });
}

}  // namespace onnxfit::math
