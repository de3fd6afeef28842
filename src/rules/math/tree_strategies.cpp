#include "rules/math/forest.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// Whole numbers are exact in float32 up to here.
constexpr int64_t most_exact = int64_t{1} << 24U;
/// 64 MB of float32.
constexpr int64_t most_path_elements = int64_t{1} << 24U;

/// What the branches test: the features, once for each sign and stand-in for NaN that some branch needs.
class Columns {
 public:
  Columns(const Forest& forest, Expr x) : width_(x.size(1)), has_nan_(forest.keeps_nan && !is_never_nan(x)) {
    require(width_ > 0, "there must be a feature");
    for (const Forest::Branch& branch : forest.branches) {
      require(branch.column.feature >= 0 && branch.column.feature < width_, "each tested feature must exist");
      offsets_.emplace(block_of(branch.column), 0);
    }
    if (offsets_.empty()) offsets_.emplace(block_of({}), 0);
    const Expr is_nan = has_nan_ ? unary("IsNaN", x) : Expr();
    Exprs blocks;
    for (auto& [block, offset] : offsets_) {
      offset = std::ssize(blocks) * width_;
      blocks.push_back(filled(x, is_nan, block));
    }
    values_ = concat(blocks, 1);
  }

  [[nodiscard]] Expr values() const { return values_; }
  [[nodiscard]] int64_t position(const Forest::Column& column) const {
    return offsets_.at(block_of(column)) + column.feature;
  }

 private:
  using Block = std::pair<bool, Forest::Missing>;

  [[nodiscard]] Block block_of(const Forest::Column& column) const {
    const bool matters = has_nan_ || column.missing == Forest::Missing::flag;
    return {column.negated, matters ? column.missing : Forest::Missing::lowest};
  }

  static Expr filled(Expr x, Expr is_nan, const Block& block) {
    const auto [negated, missing] = block;
    if (missing == Forest::Missing::flag)
      return is_nan ? indicator(is_nan, x.dtype()) : x.builder().fill(x.dtype(), x.shape(), 0);
    const double stand_in = (missing == Forest::Missing::highest) != negated ? infinity : -infinity;
    const Expr number = is_nan ? where(is_nan, scalar_like(x, stand_in), x) : x;
    return negated ? -number : number;
  }

  int64_t width_;
  bool has_nan_;
  std::map<Block, int64_t> offsets_;
  Expr values_;
};

/// One tree, with the branches that it shares between paths counted once.
struct Paths {
  /// A branch's position among `branches`, and whether the path goes above its threshold.
  using Turns = std::vector<std::pair<int64_t, bool>>;

  std::map<int64_t, int64_t> branches;
  Ints leaves;
  std::vector<Turns> turns;
};

/// `budget` counts down the elements that the paths may still take.
void collect_paths(const Forest& forest, int64_t node, Paths::Turns& taken, Paths& paths, int64_t& budget) {
  if (forest.is_leaf(node)) {
    budget -= std::ssize(paths.branches);
    require(budget >= 0, "the matrices of paths would pass 64 MB");
    paths.leaves.push_back(node);
    paths.turns.push_back(taken);
    return;
  }
  const int64_t position = paths.branches.emplace(node, std::ssize(paths.branches)).first->second;
  for (const bool above : {false, true}) {
    taken.emplace_back(position, above);
    collect_paths(forest, above ? forest.branch(node).above : forest.branch(node).otherwise, taken, paths, budget);
    taken.pop_back();
  }
}

Expr rows_at(Expr table, Expr index) { return table.builder().op("Gather", {table, cast(index, DType::int32)}); }

/// columns[sample, index[tree, sample]]
Expr features_at(Expr columns, Expr index) {
  Builder& b = columns.builder();
  const std::optional<Ints> dims = static_dims(columns.shape());
  if (!dims || element_count(*dims) > most_exact) {
    return b.op("GatherElements", {transpose(columns, {1, 0}), cast(index, DType::int32)});
  }
  const Expr starts = positions(b, index.dtype(), columns.dim(0)) * static_cast<double>(columns.size(1));
  return rows_at(reshape(columns, {element_count(*dims)}), columns.size(0) == 1 ? index : index + starts);
}

}  // namespace

Expr leaves_by_products(const Forest& forest, Expr x, Expr leaves) {
  std::vector<Paths> trees(forest.roots.size());
  const int64_t count = std::ssize(trees);
  int64_t tests = 1;
  int64_t ends = 1;
  int64_t budget = most_path_elements;
  for (int64_t tree = 0; tree < count; ++tree) {
    Paths::Turns taken;
    collect_paths(forest, forest.roots[tree], taken, trees[tree], budget);
    tests = std::max(tests, std::ssize(trees[tree].branches));
    ends = std::max(ends, std::ssize(trees[tree].leaves));
  }
  require(count * ends * std::max(tests, leaves.size(1)) <= most_path_elements,
          "the matrices of paths would pass 64 MB");

  // A path scores 1, less 1 for each test that goes the other way. Smaller trees are padded with paths that score 0.
  const Columns columns(forest, x);
  Ints tested(count * tests);
  std::vector<double> thresholds(count * tests);
  const auto signs = std::make_shared<std::vector<int8_t>>(count * tests * ends);
  std::vector<double> offsets(count * ends);
  Ints reached(count * ends);
  for (int64_t tree = 0; tree < count; ++tree) {
    for (const auto& [node, position] : trees[tree].branches) {
      tested[(tree * tests) + position] = columns.position(forest.branch(node).column);
      thresholds[(tree * tests) + position] = forest.branch(node).threshold;
    }
    for (int64_t path = 0; path < std::ssize(trees[tree].leaves); ++path) {
      reached[(tree * ends) + path] = trees[tree].leaves[path];
      offsets[(tree * ends) + path] = 1;
      for (const auto& [position, above] : trees[tree].turns[path]) {
        (*signs)[(((tree * tests) + position) * ends) + path] = above ? 1 : -1;
        offsets[(tree * ends) + path] -= above ? 1 : 0;
      }
    }
  }

  // A product would select the features too, but it spreads infinities, and devices round its operands.
  Builder& b = x.builder();
  const Expr gaps = gather(columns.values(), 1, tested) - b.constant(x.dtype(), {count * tests}, thresholds);
  const Expr steps = move_axis(reshape(heaviside(gaps), {x.dim(0), count, tests}), 1, 0);
  const Expr paths = table(b, x.dtype(), {count, tests, ends}, [signs](int64_t i) { return (*signs)[i]; });
  const Expr hits = relu(matmul(steps, paths) + b.constant(x.dtype(), {count, 1, ends}, offsets));
  return matmul(hits, reshape(gather(leaves, 0, reached), {count, ends, leaves.dim(1)}));
}

Expr leaves_by_traversal(const Forest& forest, Expr x, Expr leaves, DType numbering) {
  const Columns columns(forest, x);
  const int64_t nodes = forest.node_count();
  require(std::max(2 * nodes, columns.values().size(1)) <= most_exact, "there must be at most 2^23 nodes");
  // Node i goes on to next[i], or to next[nodes + i] above its threshold. A leaf goes on to itself.
  Ints tested(nodes);
  std::vector<double> thresholds(nodes);
  Ints next(2 * nodes);
  for (int64_t node = 0; node < nodes; ++node) {
    next[node] = next[nodes + node] = node;
    if (forest.is_leaf(node)) continue;
    const Forest::Branch& branch = forest.branch(node);
    tested[node] = columns.position(branch.column);
    thresholds[node] = branch.threshold;
    next[node] = branch.otherwise;
    next[nodes + node] = branch.above;
  }
  Builder& b = x.builder();
  const auto numbers = [&](const Ints& list) {
    return b.constant(Tensor::from_ints(numbering, {std::ssize(list)}, list));
  };
  const Expr tested_table = numbers(tested);
  const Expr threshold_table = b.constant(x.dtype(), {nodes}, thresholds);
  const Expr next_table = numbers(next);
  const auto descend = [&](Expr node, Expr gaps) {
    return rows_at(next_table, (cast(heaviside(gaps), numbering) * static_cast<double>(nodes)) + node);
  };

  Ints tested_first;
  for (const int64_t root : forest.roots) tested_first.push_back(tested[root]);
  const Expr roots = unsqueeze(numbers(forest.roots), {1});
  const Expr first = transpose(gather(columns.values(), 1, tested_first), {1, 0});
  Expr node = descend(roots, first - rows_at(threshold_table, roots));
  for (int64_t level = forest.depth(); level > 1; --level) {
    const Expr index = cast(node, DType::int32);
    const Expr features = features_at(columns.values(), rows_at(tested_table, index));
    node = descend(node, features - rows_at(threshold_table, index));
  }
  return rows_at(leaves, node);
}

}  // namespace onnxfit::math
