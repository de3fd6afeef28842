#include "rules/math/forest.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include "rewrite/builder.hpp"

namespace onnxfit::math {
namespace {

/// In the order of TreeEnsemble's codes.
enum class Mode : uint8_t { at_most, below, at_least, above, equal, unequal, member };
constexpr std::array<std::string_view, 6> mode_names{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                     "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
constexpr int64_t most_levels = 1024;
constexpr std::string_view needs_lists = "the attributes must describe each node and leaf";

/// A branch as the file states it.
struct Test {
  Mode mode = Mode::at_most;
  int64_t feature = 0;
  /// The threshold, or the members.
  std::vector<double> values;
  bool holds_if_missing = false;
  int64_t if_true = 0;
  int64_t if_false = 0;
};

/// Nodes are numbered as in `Forest`, but the tests are in any order.
struct Trees {
  std::vector<Forest::Leaf> leaves;
  std::vector<Test> tests;
  Ints roots;
};

/// A list with one entry for each of `count` nodes or leaves.
template <typename List>
List sized(List list, size_t count) {
  require(list.size() == count, needs_lists);
  return list;
}

Ints missing_tracks(const Node& n, size_t count) {
  const Ints tracks = n.ints_attr("nodes_missing_value_tracks_true");
  return tracks.empty() ? Ints(count) : sized(tracks, count);
}

/// TreeEnsembleClassifier and TreeEnsembleRegressor name a node by its tree and an id.
Trees read_by_ids(const Node& n, DType type) {
  const Strings modes = n.strings_attr("nodes_modes");
  const auto list = [&](std::string_view name) { return sized(n.ints_attr(name), modes.size()); };
  const Ints tree_ids = list("nodes_treeids");
  const Ints ids = list("nodes_nodeids");
  Trees trees;
  trees.leaves.resize(std::ranges::count(modes, "LEAF"));
  std::map<std::pair<int64_t, int64_t>, int64_t> numbers;
  int64_t next_leaf = 0;
  int64_t next_test = std::ssize(trees.leaves);
  for (size_t i = 0; i < modes.size(); ++i) {
    const int64_t number = modes[i] == "LEAF" ? next_leaf++ : next_test++;
    if (i == 0 || tree_ids[i] != tree_ids[i - 1]) {
      const auto earlier = numbers.lower_bound({tree_ids[i], INT64_MIN});
      require(earlier == numbers.end() || earlier->first.first != tree_ids[i], "a tree's nodes must stand together");
      trees.roots.push_back(number);
    }
    require(numbers.emplace(std::pair(tree_ids[i], ids[i]), number).second, "two nodes must not share an id");
  }
  const auto number_of = [&](int64_t tree, int64_t id) {
    const auto found = numbers.find({tree, id});
    require(found != numbers.end(), "each id must name a node");
    return found->second;
  };

  const Ints features = list("nodes_featureids");
  const Ints if_true = list("nodes_truenodeids");
  const Ints if_false = list("nodes_falsenodeids");
  const Ints tracks = missing_tracks(n, modes.size());
  const std::vector<double> thresholds = sized(numbers_attr(n, "nodes_values", type), modes.size());
  for (size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto mode = static_cast<Mode>(std::ranges::find(mode_names, modes[i]) - mode_names.begin());
    require(mode != Mode::member, "each mode must be one that ONNX defines");
    trees.tests.push_back({mode,
                           features[i],
                           {thresholds[i]},
                           tracks[i] == 1,
                           number_of(tree_ids[i], if_true[i]),
                           number_of(tree_ids[i], if_false[i])});
  }

  const std::string prefix = n.op.name().ends_with("Classifier") ? "class_" : "target_";
  const std::vector<double> weights = numbers_attr(n, prefix + "weights", type);
  const Ints targets = sized(n.ints_attr(prefix + "ids"), weights.size());
  const Ints voting_trees = sized(n.ints_attr(prefix + "treeids"), weights.size());
  const Ints voters = sized(n.ints_attr(prefix + "nodeids"), weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    // Old converters gave weights to branches too, where they have no effect.
    const int64_t voter = number_of(voting_trees[i], voters[i]);
    if (voter < std::ssize(trees.leaves)) trees.leaves[voter].push_back({targets[i], weights[i]});
  }
  return trees;
}

std::vector<double> tensor_elements(const Node& n, std::string_view name) {
  return n.tensor_attr(name) ? n.tensor_attr(name)->doubles() : std::vector<double>();
}

/// TreeEnsemble lists tests and leaves apart, and names them by position.
Trees read_by_positions(const Node& n) {
  Trees trees;
  const std::vector<double> weights = tensor_elements(n, "leaf_weights");
  const Ints targets = sized(n.ints_attr("leaf_targetids"), weights.size());
  for (size_t i = 0; i < weights.size(); ++i) trees.leaves.push_back({{targets[i], weights[i]}});

  const std::vector<double> modes = tensor_elements(n, "nodes_modes");
  const auto list = [&](const std::string& name) { return sized(n.ints_attr(name), modes.size()); };
  const auto number_of = [&](int64_t position, bool is_leaf) {
    require(position >= 0 && position < std::ssize(is_leaf ? weights : modes), "each id must name a node");
    return is_leaf ? position : std::ssize(weights) + position;
  };
  const auto children = [&](const std::string& side) {
    Ints numbers = list("nodes_" + side + "nodeids");
    std::ranges::transform(numbers, list("nodes_" + side + "leafs"), numbers.begin(), number_of);
    return numbers;
  };
  const Ints features = list("nodes_featureids");
  const Ints if_true = children("true");
  const Ints if_false = children("false");
  const Ints tracks = missing_tracks(n, modes.size());
  const std::vector<double> thresholds = sized(tensor_elements(n, "nodes_splits"), modes.size());
  const std::vector<double> members = tensor_elements(n, "membership_values");
  auto next_set = members.begin();
  for (size_t i = 0; i < modes.size(); ++i) {
    require(modes[i] >= 0 && modes[i] <= std::ssize(mode_names), "each mode must be one that ONNX defines");
    Test test{static_cast<Mode>(modes[i]), features[i], {thresholds[i]}, tracks[i] == 1, if_true[i], if_false[i]};
    if (test.mode == Mode::member) {
      require(next_set != members.end(), needs_lists);
      const auto end = std::find_if(next_set, members.end(), [](double member) { return std::isnan(member); });
      test.values.assign(next_set, end);
      std::ranges::sort(test.values);
      next_set = end == members.end() ? end : end + 1;
    }
    trees.tests.push_back(std::move(test));
  }
  for (const int64_t root : n.ints_attr("tree_roots")) trees.roots.push_back(number_of(root, false));
  return trees;
}

/// Rewrites each test as branches of a `Forest`.
class Normalizer {
 public:
  Normalizer(Trees trees, DType type) : trees_(std::move(trees)), largest_(highest_value(type)) {
    forest_.leaves = std::move(trees_.leaves);
    done_.resize(trees_.tests.size());
  }

  Forest run() && {
    for (const int64_t root : trees_.roots) forest_.roots.push_back(node(root, 0));
    return std::move(forest_);
  }

 private:
  /// One feature, and where its NaN goes.
  struct Operand {
    int64_t feature;
    bool negated;
    bool is_above_if_missing;
  };

  int64_t node(int64_t number, int64_t level) {
    if (forest_.is_leaf(number)) return number;
    require(level < most_levels, "a tree must have no cycle, and at most 1,024 levels");
    const int64_t position = number - std::ssize(forest_.leaves);
    if (const std::optional<int64_t> known = done_[position]) return *known;
    const Test& test = trees_.tests[position];
    require(std::ranges::none_of(test.values, [](double value) { return std::isnan(value); }),
            "no threshold may be NaN");
    const int64_t yes = node(test.if_true, level + 1);
    const int64_t no = node(test.if_false, level + 1);
    return done_[position].emplace(decide(test, yes, no));
  }

  int64_t decide(const Test& test, int64_t yes, int64_t no) {
    const auto is_large = [](double member) { return member < 0 || member > 30; };
    forest_.needs_whole_features |=
        test.mode == Mode::member && (test.values.size() > 30 || std::ranges::any_of(test.values, is_large));
    if (test.mode == Mode::unequal) return search(test.feature, test.values, true, no, yes);
    if (test.mode == Mode::equal || test.mode == Mode::member)
      return search(test.feature, test.values, !test.holds_if_missing, yes, no);
    // x < t is -x > -t, and the tests that include t are the opposites of those that do not.
    const bool negated = test.mode == Mode::below || test.mode == Mode::at_least;
    const bool opposite = test.mode == Mode::at_most || test.mode == Mode::at_least;
    return branch({test.feature, negated, test.holds_if_missing != opposite},
                  negated ? -test.values[0] : test.values[0], opposite ? no : yes, opposite ? yes : no);
  }

  /// A binary search among sorted values. NaN is above them all, or equal to the first that it meets.
  int64_t search(int64_t feature, std::span<const double> values, bool misses_nan, int64_t found, int64_t absent) {
    if (values.empty()) return misses_nan ? absent : is_missing(feature, found, absent);
    const size_t middle = values.size() / 2;
    const int64_t lower = search(feature, values.first(middle), true, found, absent);
    const int64_t higher = search(feature, values.subspan(middle + 1), true, found, absent);
    const int64_t rest = branch({feature, true, false}, -values[middle], lower, found);
    return branch({feature, false, misses_nan}, values[middle], higher, rest);
  }

  int64_t branch(const Operand& x, double threshold, int64_t above, int64_t otherwise) {
    if (above == otherwise) return above;
    if (threshold > largest_) return x.is_above_if_missing ? is_missing(x.feature, above, otherwise) : otherwise;
    // Only -inf is not above -inf.
    if (threshold < -largest_)
      return branch({x.feature, !x.negated, !x.is_above_if_missing}, largest_, otherwise, above);
    const auto missing = x.is_above_if_missing ? Forest::Missing::highest : Forest::Missing::lowest;
    return add({{x.negated, missing, x.feature}, threshold, above, otherwise});
  }

  int64_t is_missing(int64_t feature, int64_t yes, int64_t no) {
    return add({{false, Forest::Missing::flag, feature}, 0, yes, no});
  }

  int64_t add(const Forest::Branch& made) {
    forest_.branches.push_back(made);
    return forest_.node_count() - 1;
  }

  Trees trees_;
  double largest_;
  Forest forest_;
  std::vector<std::optional<int64_t>> done_;
};

/// The largest over the trees of what `of_children` makes of the leaves' values, from the bottom up.
int64_t largest_at_roots(const Forest& forest, Ints values, int64_t (*of_children)(int64_t, int64_t)) {
  for (const Forest::Branch& branch : forest.branches)
    values.push_back(of_children(values[branch.above], values[branch.otherwise]));
  int64_t largest = 0;
  for (const int64_t root : forest.roots) largest = std::max(largest, values[root]);
  return largest;
}

}  // namespace

int64_t Forest::depth() const {
  return largest_at_roots(*this, Ints(leaves.size()), [](int64_t a, int64_t b) { return std::max(a, b) + 1; });
}

bool Forest::always_votes_for(int64_t target) const {
  Ints votes;
  for (const Leaf& leaf : leaves) votes.push_back(std::ranges::count(leaf, target, &Vote::target));
  return largest_at_roots(*this, std::move(votes), [](int64_t a, int64_t b) { return std::min(a, b); }) > 0;
}

Forest read_forest(const Node& ensemble, DType type) {
  Trees trees = ensemble.has_attr("tree_roots") ? read_by_positions(ensemble) : read_by_ids(ensemble, type);
  require(!trees.roots.empty(), "there must be a tree");
  return Normalizer(std::move(trees), type).run();
}

std::vector<double> numbers_attr(const Node& ensemble, const std::string& name, DType type) {
  if (const Tensor* tensor = ensemble.tensor_attr(name + "_as_tensor")) {
    require(tensor->dtype() == type, "its tensors must have the features' type");
    return tensor->doubles();
  }
  const Floats numbers = ensemble.floats_attr(name);
  return {numbers.begin(), numbers.end()};
}

}  // namespace onnxfit::math
