// Tree ensembles: from the leaves that samples reach to scores and labels. Where the specification is silent, they
// follow ONNX Runtime.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <string>

#include "rules/math/classical.hpp"
#include "rules/math/common.hpp"
#include "rules/math/forest.hpp"

namespace onnxfit::math {
namespace {

enum class Strategy : uint8_t { products, traversal, float_traversal };

class Ensemble {
 public:
  Ensemble(const Node& root, Builder& b, Strategy strategy, bool keeps_nan)
      : x_(samples(b, is_float(b.input(0).dtype()) ? accept(Types::wide_floats, b.input(0)).dtype() : DType::float32)),
        forest_(read_forest(root, x_.dtype())),
        base_values_(numbers_attr(root, "base_values", x_.dtype())),
        strategy_(strategy) {
    require(keeps_nan || !is_never_nan(x_), "no feature may be NaN");
    forest_.keeps_nan = keeps_nan;
    require(!forest_.needs_whole_features || bounds(x_).whole,
            "runtimes disagree on whether a fraction belongs to a set that is not a proper part of 0 to 30");
    for (const Forest::Leaf& leaf : forest_.leaves) votes_.insert(votes_.end(), leaf.begin(), leaf.end());
    require(!votes_.empty() && all_votes([](const Forest::Vote& vote) { return std::isfinite(vote.weight); }),
            "there must be weights, all finite");
  }

  [[nodiscard]] const Forest& forest() const { return forest_; }
  [[nodiscard]] int64_t base_value_count() const { return std::ssize(base_values_); }
  [[nodiscard]] bool all_votes(const std::function<bool(const Forest::Vote&)>& holds) const {
    return std::ranges::all_of(votes_, holds);
  }
  [[nodiscard]] bool always_votes_for_all(int64_t targets) const {
    return std::ranges::all_of(iota(0, targets), [&](int64_t target) { return forest_.always_votes_for(target); });
  }

  /// [samples, targets]. Pure leaves all have one weight. Counting them keeps a tied vote tied, in any order of adding.
  [[nodiscard]] Expr sums(int64_t targets) const {
    const double largest = std::ranges::max(votes_, {}, &Forest::Vote::weight).weight;
    const auto count_of = [&](double weight) { return std::ranges::count(votes_, weight, &Forest::Vote::weight); };
    const double unit = largest > 0 && 2 * count_of(largest) > std::ssize(votes_) - count_of(0) ? largest : 1;
    return over_trees("ReduceSum", targets, 0, [&](double sum, double weight) { return sum + (weight / unit); }) * unit;
  }

  /// With pure leaves, a sum can stand on 1/2 but for its rounding, which then decides. This lies midway between the
  /// last count of leaves that float32 adds up to at most 1/2, and the next.
  [[nodiscard]] double majority() const {
    const double unit = std::ranges::max(votes_, {}, &Forest::Vote::weight).weight;
    const bool is_pure = all_votes([&](const Forest::Vote& vote) { return vote.weight == 0 || vote.weight == unit; });
    if (!is_pure || !base_values_.empty() || x_.dtype() != DType::float32) return 0.5;
    float sum = 0;
    for (size_t count = 0; count < forest_.roots.size(); ++count) {
      sum += static_cast<float>(unit);
      if (sum > 0.5F) return (static_cast<double>(count) + 0.5) * unit;
    }
    return 0.5;
  }

  /// 1 for the targets that have a weight in some leaf that the sample reaches, and 0 for the others.
  [[nodiscard]] Expr voted_for(int64_t targets) const {
    return heaviside(over_trees("ReduceSum", targets, 0, [](double, double) { return 1; }));
  }

  /// Only for targets with a vote.
  [[nodiscard]] Expr extremes(int64_t targets, bool largest) const {
    const auto [low, high] = std::ranges::minmax(votes_, {}, &Forest::Vote::weight);
    return over_trees(largest ? OpId("ReduceMax") : "ReduceMin", targets, largest ? low.weight : high.weight,
                      [&](double a, double b) { return largest ? std::max(a, b) : std::min(a, b); });
  }

  [[nodiscard]] Expr plus_base_values(Expr scores) const {
    if (base_values_.empty()) return scores;
    require(base_value_count() == scores.size(1), "there must be one base value for each score");
    return scores + x_.builder().constant(x_.dtype(), {base_value_count()}, base_values_);
  }

 private:
  /// Each leaf's weights are merged into a row that starts as `initial`, and the rows that are reached are reduced.
  Expr over_trees(OpId reduction, int64_t targets, double initial,
                  const std::function<double(double, double)>& merge) const {
    const int64_t count = std::ssize(forest_.leaves);
    require(targets > 0 && targets <= most_table_elements / count, "the table of leaves would be too large");
    std::vector<double> rows(count * targets, initial);
    for (int64_t leaf = 0; leaf < count; ++leaf) {
      for (const Forest::Vote& vote : forest_.leaves[leaf]) {
        require(vote.target >= 0 && vote.target < targets, "each weight must be for a target that exists");
        double& element = rows[(leaf * targets) + vote.target];
        element = merge(element, vote.weight);
      }
    }
    Builder& b = x_.builder();
    const Expr leaves = b.constant(x_.dtype(), {count, targets}, rows);
    const Expr reached = strategy_ == Strategy::products
                             ? leaves_by_products(forest_, x_, leaves)
                             : leaves_by_traversal(forest_, x_, leaves,
                                                   strategy_ == Strategy::traversal ? DType::int32 : DType::float32);
    const int64_t trees = reached.size(0);
    if (strategy_ != Strategy::float_traversal || reduction != "ReduceSum")
      return trees == 1 ? squeeze(reached, {0}) : reduce(reduction, reached, {0}, false);
    // Devices without integers tend to lack ReduceSum too. And only a product makes a node worth sharing with the host.
    const Expr terms = transposed(reshape(reached, {trees, x_.dim(0) * targets}));
    return reshape(matmul(terms, b.fill(x_.dtype(), {trees, 1}, 1)), {x_.dim(0), targets});
  }

  Expr x_;
  Forest forest_;
  std::vector<double> base_values_;
  Strategy strategy_;
  std::vector<Forest::Vote> votes_;
};

/// TreeEnsemble has codes where the older operators have names.
std::string setting(const Node& root, std::string_view key, std::initializer_list<std::string_view> names,
                    int64_t usual) {
  if (!root.has_attr("tree_roots")) return root.string_attr(key, names.begin()[usual]);
  const int64_t code = root.int_attr(key, usual);
  return code >= 0 && code < std::ssize(names) ? std::string(names.begin()[code]) : "";
}

std::string transform_of(const Node& root) {
  return setting(root, "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}, 0);
}

Expr regression(const Node& root, const Ensemble& ensemble) {
  const int64_t targets = root.int_attr("n_targets", 0);
  const auto has_one_weight = [](const Forest::Leaf& leaf) { return leaf.size() == 1; };
  require(targets != 1 || std::ranges::all_of(ensemble.forest().leaves, has_one_weight),
          "runtimes disagree on a single target unless each leaf has one weight");
  const std::string function = setting(root, "aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}, 1);
  const bool adds = function == "SUM" || function == "AVERAGE";
  require(adds || function == "MIN" || function == "MAX", "the aggregate_function must be one that ONNX defines");
  Expr scores = adds ? ensemble.sums(targets) : ensemble.extremes(targets, function == "MAX");
  if (function == "AVERAGE") scores = scores / static_cast<double>(ensemble.forest().roots.size());
  scores = ensemble.plus_base_values(scores);
  // A target without a vote is 0, whatever its base value.
  const bool is_zero_anyway = adds && ensemble.base_value_count() == 0;
  if (!is_zero_anyway && !ensemble.always_votes_for_all(targets)) scores = scores * ensemble.voted_for(targets);
  return post_transformed(transform_of(root), scores);
}

/// Converters give two classes one score, under the first class's id, although it speaks for the second. It is a
/// probability if no weight is negative, and otherwise a margin.
Exprs binary_classification(const Node& root, const Ensemble& ensemble, Expr labels) {
  const std::string transform = transform_of(root);
  const auto all_for = [&](int64_t target) {
    return ensemble.all_votes([&](const Forest::Vote& vote) { return vote.target == target; });
  };
  const bool has_one_score = all_for(0) || all_for(1);
  const bool is_probability =
      has_one_score && ensemble.all_votes([](const Forest::Vote& vote) { return vote.weight >= 0; });
  const double threshold = is_probability ? ensemble.majority() : 0;
  require(ensemble.forest().always_votes_for(all_for(0) ? 0 : 1), "each sample must reach a weight for its class");
  if (!all_for(0)) {
    require(ensemble.base_value_count() == 0, "runtimes disagree on the base values of two scores");
    const Expr scores = ensemble.sums(2);
    const Expr index = class_above(slice(scores, 1, 1, 2), threshold);
    // With weights for both classes, ONNX Runtime gives the index in place of an integer label.
    const bool gives_index = !has_one_score && labels.dtype() == DType::int64;
    return {gives_index ? index : label_at(labels, index), post_transformed(transform, scores)};
  }
  require(transform == "NONE" || (transform == "LOGISTIC" && !is_probability),
          "runtimes disagree on this post_transform of a single score");
  const Expr score = ensemble.plus_base_values(ensemble.sums(1));
  return {label_at(labels, class_above(score, threshold)),
          post_transformed(transform, concat({is_probability ? 1 - score : -score, score}, 1))};
}

Exprs classification(const Node& root, const Ensemble& ensemble, Expr labels) {
  const int64_t classes = labels.size(0);
  require(classes >= 2, "there must be two classes or more");
  if (classes == 2) return binary_classification(root, ensemble, labels);
  const Expr scores = ensemble.plus_base_values(ensemble.sums(classes));
  // A class without a vote shows a score of 0, but loses even to negative ones.
  const bool zero_is_fair = ensemble.base_value_count() > 0 || ensemble.always_votes_for_all(classes) ||
                            ensemble.all_votes([](const Forest::Vote& vote) { return vote.weight > 0; });
  const Expr ranked =
      zero_is_fair ? scores : scores + ((1 - ensemble.voted_for(classes)) * lowest_value(scores.dtype()));
  return {label_at(labels, best_class(ranked)), post_transformed(transform_of(root), scores)};
}

template <Strategy strategy, bool keeps_nan = true>
Outcome ensemble_by(const Node& root, Builder& b) {
  const Ensemble ensemble(root, b, strategy, keeps_nan);
  if (root.op.name().ends_with("TreeEnsemble")) return regression(root, ensemble);
  if (root.op.name().ends_with("Regressor")) return cast(regression(root, ensemble), DType::float32);
  const Exprs results = classification(root, ensemble, class_labels(root, b));
  return Exprs{results[0], cast(results[1], DType::float32)};
}

constexpr std::array<std::string_view, 4> examples{
    R"((float[N,3] x) => (c, y) { c, y = ai.onnx.ml.TreeEnsembleClassifier<
       nodes_treeids = [0, 0, 0, 0, 0, 1, 1, 1], nodes_nodeids = [0, 1, 2, 3, 4, 0, 1, 2],
       nodes_modes = ["BRANCH_LEQ", "BRANCH_GTE", "LEAF", "LEAF", "LEAF", "BRANCH_LT", "LEAF", "LEAF"],
       nodes_featureids = [0, 2, 0, 0, 0, 1, 0, 0], nodes_values = [0.0, -0.4, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
       nodes_truenodeids = [1, 3, 0, 0, 0, 1, 0, 0], nodes_falsenodeids = [2, 4, 0, 0, 0, 2, 0, 0],
       nodes_missing_value_tracks_true = [1, 0, 0, 0, 0, 0, 0, 0], classlabels_strings = ["a", "b", "c"],
       class_treeids = [0, 0, 0, 1, 1], class_nodeids = [2, 3, 4, 1, 2], class_ids = [0, 1, 2, 1, 2],
       class_weights = [-0.9, 0.4, -0.7, -0.6, 0.1], post_transform = "SOFTMAX">(x) })",
    R"((float[5,2] x) => (c, y) { c, y = ai.onnx.ml.TreeEnsembleClassifier<
       nodes_treeids = [0, 0, 0, 0, 0], nodes_nodeids = [0, 1, 2, 3, 4], nodes_featureids = [1, 0, 0, 0, 0],
       nodes_modes = ["BRANCH_GT", "BRANCH_LEQ", "LEAF", "LEAF", "LEAF"], nodes_values = [0.0, 0.2, 0.0, 0.0, 0.0],
       nodes_truenodeids = [1, 3, 0, 0, 0], nodes_falsenodeids = [2, 4, 0, 0, 0], classlabels_int64s = [7, 9],
       class_treeids = [0, 0, 0], class_nodeids = [2, 3, 4], class_ids = [0, 0, 0],
       class_weights = [0.2, 0.5, 0.9]>(x) })",
    R"((int64[N,2] nx) => (y) { x = Cast<to = 1>(nx) y = ai.onnx.ml.TreeEnsembleRegressor<
       nodes_treeids = [0, 0, 0, 1], nodes_nodeids = [0, 1, 2, 0], nodes_featureids = [1, 0, 0, 0],
       nodes_modes = ["BRANCH_NEQ", "LEAF", "LEAF", "LEAF"], nodes_values = [1.0, 0.0, 0.0, 0.0],
       nodes_truenodeids = [1, 0, 0, 0], nodes_falsenodeids = [2, 0, 0, 0], n_targets = 2, base_values = [1.0, 2.0],
       target_treeids = [0, 0, 1], target_nodeids = [1, 2, 0], target_ids = [0, 1, 1],
       target_weights = [0.3, 0.5, 0.4], aggregate_function = "MIN">(x) })",
    R"(<opset_import: ["" : 21, "ai.onnx.ml" : 5]> (float[N,2] x) => (y) { y = ai.onnx.ml.TreeEnsemble<
       tree_roots = [0], nodes_featureids = [0, 1], nodes_modes = uint8[2] {0, 6}, nodes_splits = float[2] {0.5, 0},
       membership_values = float[4] {0, 1, 3, nan}, nodes_truenodeids = [1, 0], nodes_trueleafs = [0, 1],
       nodes_falsenodeids = [2, 1], nodes_falseleafs = [1, 1], n_targets = 2, leaf_targetids = [0, 1, 0],
       leaf_weights = float[3] {0.3, -2, 5}>(x) })"};

constexpr std::string_view cycle = R"((float[N,1] x) => (y) { y = ai.onnx.ml.TreeEnsembleRegressor<
    nodes_treeids = [0, 0], nodes_nodeids = [0, 1], nodes_featureids = [0, 0], nodes_modes = ["BRANCH_LT", "LEAF"],
    nodes_values = [1.0, 0.0], nodes_truenodeids = [1, 0], nodes_falsenodeids = [0, 0], n_targets = 1,
    target_treeids = [0], target_nodeids = [1], target_ids = [0], target_weights = [0.3]>(x) })";

}  // namespace

void add_tree_rules(Rules& rules) {
  const auto add = [&](Rule rule) {
    rule.roots = "ai.onnx.ml:TreeEnsemble ai.onnx.ml:TreeEnsembleClassifier ai.onnx.ml:TreeEnsembleRegressor";
    if (rule.fires.empty()) rule.fires.assign(examples.begin(), examples.end());
    rule.declines = {cycle};
    rules.push_back(std::move(rule));
  };
  add({.name = "trees-via-matmul",
       .identity =
           "All tests are made at once; a product with each tree's paths finds the leaf, and another its weights",
       .build = ensemble_by<Strategy::products>});
  add({.name = "trees-via-gather",
       .identity = "All trees descend a level at a time, and Gather looks up each node's feature, threshold and child",
       .build = ensemble_by<Strategy::traversal>});
  add({.name = "trees-via-float-gather",
       .identity = "The same, with the nodes' numbers computed in float32, and the trees added up by a product",
       .build = ensemble_by<Strategy::float_traversal>});
  add({.name = "trees-via-matmul-without-nan",
       .accuracy = Accuracy::approximate,
       .identity = "The products, without a test for missing values: wrong only where a feature is NaN",
       .fires = {examples[0]},
       .build = ensemble_by<Strategy::products, false>});
  add({.name = "trees-via-gather-without-nan",
       .accuracy = Accuracy::approximate,
       .identity = "The descent in float32, without that test: wrong only where a feature is NaN",
       .fires = {examples[0]},
       .build = ensemble_by<Strategy::float_traversal, false>});
}

}  // namespace onnxfit::math
