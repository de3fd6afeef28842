// Work beside a dense layer that becomes part of its weights and bias, through the views between them.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "rules/helpers.hpp"
#include "rules/layout/reorder.hpp"

namespace onnxfit {
namespace {

/// A product with a constant matrix that is its own: changing a shared one would store it twice.
bool is_dense(const Node* node) {
  return node && node->is_any("Gemm MatMul") && node->constant_input(1) && node->input(1)->rank() == 2 &&
         node->input(1)->uses().size() == 1 && node->int_attr("transA", 0) == 0;
}

/// The axis of the weights that runs over the layer's inputs.
int64_t row_axis(const Node& dense) { return dense.int_attr("transB", 0) != 0 ? 1 : 0; }

/// The last axis of a matrix, seen as the last axes of a tensor, which a Transpose keeps among themselves.
struct Features {
  Shape shape;
  Ints perm;
};

std::optional<Features> features_of(const Value& tensor, const Ints& perm, const Value& matrix) {
  if (!tensor.rank() || matrix.rank().value_or(0) == 0 || !matrix.type.shape->back().is_static()) return std::nullopt;
  for (int64_t first = 0; first < std::ssize(perm); ++first) {
    Features features{trailing(*tensor.type.shape, first), {perm.begin() + first, perm.end()}};
    for (int64_t& axis : features.perm) axis -= first;
    if (static_dims(features.shape) && product(features.shape) == matrix.type.shape->back()) return features;
    if (perm[first] != first) break;
  }
  return std::nullopt;
}

/// Transposes the features along one axis of a constant.
Expr shuffled(Expr constant, int64_t axis, const Features& features) {
  if (constant.rank() == 0 || constant.dim(axis) == 1) return constant;
  axis = normal_axis(axis, constant.rank());
  Ints perm = iota(0, constant.rank() - 1 + std::ssize(features.perm));
  for (size_t i = 0; i < features.perm.size(); ++i) perm[axis + i] = axis + features.perm[i];
  const Shape apart = joined(leading(constant.shape(), axis, features.shape), trailing(constant.shape(), axis + 1));
  return reshape(transpose(reshape(constant, apart), perm), constant.shape());
}

Outcome transpose_into_rows(const Node& n, Builder& b) {
  const Node* view = sole_producer(n.input(0));
  const Node* mover = view && is_view(*view) ? sole_producer(view->input(0)) : nullptr;
  if (!mover || mover->op != "Transpose" || !is_dense(&n) || !mover->output()->rank()) return Declined{};
  const auto features = features_of(*mover->output(), inverse_permutation(*permutation_of(*mover)), *n.input(0));
  if (!features) return Declined{};
  const Expr x = b.use(mover->input(0));
  // The view's own operand may be all that tells its shape, unless it copies sizes that have moved.
  const bool keeps_operand =
      view->op == "Reshape" && view->constant_input(1) && std::ranges::count(view->constant_input(1)->ints(), 0) == 0;
  const Expr rows = keeps_operand ? b.like(*view, {x, b.use(view->input(1))}) : reshape(x, b.input(0).shape());
  return b.like(n, {rows, shuffled(b.input(1), row_axis(n), *features), b.input(2)});
}

/// The nodes from a dense layer to `value`, last first. Each of the others works on each feature by itself.
std::vector<const Node*> chain_from_dense(const Value* value) {
  constexpr size_t longest = 4;
  std::vector<const Node*> chain;
  for (const Node* node = sole_producer(value); node && chain.size() < longest; node = sole_producer(node->input(0))) {
    chain.push_back(node);
    if (is_dense(node) && (!node->input(2) || node->constant_input(2))) return chain;
    const bool has_constant = is_broadcasting(*node) && node->inputs().size() == 2 && node->constant_input(1);
    if (!has_constant && !is_unary_elementwise(*node)) break;
  }
  return {};
}

Outcome transpose_into_columns(const Node& n, Builder& b) {
  const Node* view = sole_producer(n.input(0));
  if (!view || !is_view(*view) || !n.input(0)->rank()) return Declined{};
  const std::vector<const Node*> chain = chain_from_dense(view->input(0));
  const auto features = chain.empty() ? std::nullopt : features_of(*n.input(0), *permutation_of(n), *view->input(0));
  if (!features) return Declined{};
  const Node& dense = *chain.back();
  const auto along_columns = [&](Value* operand) { return operand ? shuffled(b.use(operand), -1, *features) : Expr(); };
  Expr y = b.like(dense, {b.use(dense.input(0)), shuffled(b.use(dense.input(1)), 1 - row_axis(dense), *features),
                          along_columns(dense.input(2))});
  for (size_t i = chain.size() - 1; i-- > 0;)
    y = b.like(*chain[i], {y, along_columns(chain[i]->input(1)), b.use(chain[i]->input(2))});
  return reshape(y, b.output_shape());
}

/// An Add or a Mul of x and a constant vector with a number for each element of its last axis.
struct FeatureStep {
  Value* x = nullptr;
  Value* vector = nullptr;
};

std::optional<FeatureStep> feature_step(const Node* node, OpId op) {
  if (!node || node->op != op) return std::nullopt;
  const size_t fixed = node->constant_input(1) ? 1 : 0;
  const Tensor* vector = node->constant_input(fixed);
  const Shape* shape = shape_of(node->input(1 - fixed));
  if (!vector || vector->rank() != 1 || !shape || shape->empty() || shape->back() != vector->size())
    return std::nullopt;
  return FeatureStep{node->input(1 - fixed), node->input(fixed)};
}

bool keeps_last_axis(const Node* view) {
  return view && is_view(*view) && view->input(0)->rank() > 0 && view->output()->rank() > 0 &&
         view->input(0)->type.shape->back() == view->output()->type.shape->back();
}

Outcome bias_before_view(const Node& n, Builder& b) {
  const auto bias = feature_step(&n, "Add");
  const Node* view = bias ? sole_producer(bias->x) : nullptr;
  if (!keeps_last_axis(view) || !n.output()->dims()) return Declined{};
  const Node* layer = sole_producer(view->input(0));
  if (!is_dense(layer) || layer->op != "MatMul") return Declined{};
  return reshape(b.use(view->input(0)) + b.use(bias->vector), b.output_shape());
}

Outcome affine_into_dense(const Node& n, Builder& b) {
  const auto bias = feature_step(&n, "Add");
  const Node* layer = bias && bias->x->dtype() == DType::float32 ? sole_producer(bias->x) : nullptr;
  if (!is_dense(layer) || layer->op != "MatMul" || !layer->input(0)->dims()) return Declined{};
  const Node* before = sole_producer(layer->input(0));
  const auto shift = feature_step(keeps_last_axis(before) ? sole_producer(before->input(0)) : before, "Add");
  const auto scale = shift ? feature_step(sole_producer(shift->x), "Mul") : std::nullopt;
  // A large shift centres its data, and folding it would leave the products to cancel.
  const auto is_moderate = [](const FeatureStep& step) {
    return std::ranges::all_of(step.vector->constant()->doubles(), [](double k) { return std::abs(k) <= 8; });
  };
  if (!scale || !is_moderate(*scale) || !is_moderate(*shift)) return Declined{};
  const auto weights_times = [&](const FeatureStep& step) {
    return b.use(layer->input(1)) * unsqueeze(b.use(step.vector), {1});
  };
  const Expr y = matmul(reshape(b.use(scale->x), *layer->input(0)->type.shape), weights_times(*scale));
  return y + (b.use(bias->vector) + reduce("ReduceSum", weights_times(*shift), {0}, false));
}

/// Finds where the elements of a tensor come from, by running the nodes that moved them on their positions.
class MovedElements {
 public:
  explicit MovedElements(Builder& b) : b_(&b) {}

  Expr positions_in_source(Value* value) {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    const auto moves = [](const Node* node) {
      return node && (is_view(*node) || node->is_any("Concat Slice Transpose"));
    };
    const Node* node = value->producer();
    if (!moves(node) || !std::ranges::all_of(value->uses(), moves, &Use::node)) {
      const Ints dims = require(value->dims(), "the sizes must be static");
      require(!source && element_count(dims) <= most_indices, "there must be one source, of moderate size");
      source = value;
      return known_[value] = reshape(positions(*b_, DType::int64, element_count(dims)), to_shape(dims));
    }
    require(++steps_ <= most_pieces, "too many nodes move it");
    reorders = reorders || !acts_as_view(*node);
    Exprs operands;
    for (Value* input : node->inputs())
      operands.push_back(operands.empty() || node->op == "Concat" ? positions_in_source(input) : b_->use(input));
    return known_[value] = b_->like(*node, operands);
  }

  Value* source = nullptr;
  bool reorders = false;

 private:
  Builder* b_;
  std::unordered_map<const Value*, Expr> known_;
  int64_t steps_ = 0;
};

Outcome rows_into_gather(const Node& n, Builder& b) {
  const Node* view = n.int_attr("axis") == 0 && n.constant_input(1) ? sole_producer(n.input(0)) : nullptr;
  const auto bias = view && is_view(*view) ? feature_step(sole_producer(view->input(0)), "Add") : std::nullopt;
  const Node* layer = bias ? sole_producer(bias->x) : nullptr;
  const Node* flatten = is_dense(layer) && layer->op == "MatMul" ? sole_producer(layer->input(0)) : nullptr;
  if (!flatten || !is_view(*flatten) || flatten->output()->rank() != 2) return Declined{};
  MovedElements moved(b);
  const Ints from = moved.positions_in_source(flatten->input(0)).ints();
  const Ints matrix = require(flatten->output()->dims(), "the sizes must be static");
  const Expr x = b.use(moved.source);
  const int64_t entries = b.input(0).size(0);
  if (!moved.reorders || from.empty() || product(x.shape()) != std::ssize(from) || entries % matrix[0] != 0)
    return Declined{};
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    const int64_t column = i % matrix[1];
    if (from[i] % matrix[1] != column || from[i] != from[i - column] + column) return Declined{};
  }
  const int64_t per_row = entries / matrix[0];
  std::vector<double> indices;
  for (const int64_t written : b.input(1).ints()) {
    const int64_t index = written < 0 ? written + entries : written;
    require(index >= 0 && index < entries, "the indices must be valid");
    const int64_t row = from[index / per_row * matrix[1]] / matrix[1];
    indices.push_back(static_cast<double>((row * per_row) + (index % per_row)));
  }
  const Expr y = matmul(reshape(x, to_shape(matrix)), b.use(layer->input(1))) + b.use(bias->vector);
  return b.like(n, {reshape(y, b.input(0).shape()), b.constant(b.input(1).dtype(), b.input(1).dims(), indices)});
}

}  // namespace

bool absorbs_transpose(const Node& view, const Ints& perm) {
  const Node* layer = is_view(view) ? view.output()->sole_consumer() : nullptr;
  return is_dense(layer) && !layer->on_host && layer->input(0) == view.output() &&
         features_of(*view.input(0), perm, *view.output());
}

void add_dense_cleanups(Rules& rules) {
  rules.push_back({
      .name = "transpose-into-dense-rows",
      .roots = "Gemm MatMul",
      .kind = Rule::Kind::cleanup,
      .identity = "Features that are transposed and then flattened meet the same weights if their rows are reordered.",
      .fires = {R"((float[N,4,2,3] x, float[24,5] W) => (y) <int64[2] s = {-1,24}> {
                   t = Transpose<perm = [0,2,3,1]>(x) f = Reshape(t, s) y = MatMul(f, W) })",
                R"((float[2,3,4] x, float[5,12] W, float[5] B) => (y) {
                   t = Transpose<perm = [0,2,1]>(x) f = Flatten(t) y = Gemm<transB = 1>(f, W, B) })"},
      .declines = {"(float[2,2,3] x, float[6,5] W) => (y) { t = Transpose<perm = [1,0,2]>(x) f = Flatten(t) y = "
                   "MatMul(f, W) }"},
      .build = transpose_into_rows,
  });
  rules.push_back({
      .name = "transpose-into-dense-columns",
      .roots = "Transpose",
      .kind = Rule::Kind::cleanup,
      .identity =
          "Features that are unflattened and then transposed come in that order from reordered columns of weights.",
      .fires = {R"((float[N,5] x, float[5,24] W, float[24] B) => (y) <int64[4] s = {-1,2,3,4}> {
                   m = MatMul(x, W) a = Add(m, B) r = Relu(a) v = Reshape(r, s) y = Transpose<perm = [0,3,1,2]>(v) })",
                R"((float[2,5] x, float[6,5] W, float[6] B) => (y) <int64[3] s = {2,2,3}> {
                   g = Gemm<transB = 1>(x, W, B) v = Reshape(g, s) y = Transpose<perm = [0,2,1]>(v) })"},
      .build = transpose_into_columns,
  });
  rules.push_back({
      .name = "bias-before-view",
      .roots = "Add",
      .kind = Rule::Kind::cleanup,
      .accuracy = Accuracy::exact,
      .identity = "A bias joins its matrix product across a view, so that a runtime can fuse the two.",
      .fires = {R"((float[6,4] x, float[4,5] W, float[5] B) => (y) <int64[3] s = {2,-1,5}> {
                   m = MatMul(x, W) v = Reshape(m, s) y = Add(B, v) })"},
      .build = bias_before_view,
  });
  rules.push_back({
      .name = "fold-into-dense",
      .roots = "Add",
      .kind = Rule::Kind::cleanup,
      .identity = "A scale and a shift for each feature, as a norm ends with, are part of the next weights and bias.",
      .fires = {R"((float[2,3,4] x, float[4] G, float[4] C, float[4,5] W, float[5] B) => (y) <int64[2] s = {-1,4}> {
                   g = Mul(x, G) c = Add(g, C) v = Reshape(c, s) m = MatMul(v, W) y = Add(m, B) })"},
      .build = affine_into_dense,
  });
  rules.push_back({
      .name = "reorder-rows-in-gather",
      .roots = "Gather",
      .kind = Rule::Kind::cleanup,
      .identity = "Rows that are rolled or cut into windows before a dense layer can be picked by the Gather after it.",
      .fires = {R"((float[2,3,4] x, float[4,6] W, float[6] B) => (y)
                   <int64[2] rows = {6,4}, int64[2] s = {12,3}, int64[4] i = {-1,2,5,8}, int64[1] a = {0}, int64[1] e = {1},
                    int64[1] z = {2}> {
                   p = Slice(x, a, e) q = Slice(x, e, z) c = Concat<axis = 0>(q, p) t = Transpose<perm = [1,0,2]>(c)
                   r = Reshape(t, rows) m = MatMul(r, W) d = Add(m, B) v = Reshape(d, s) y = Gather(v, i) })"},
      .declines = {R"((float[2,4,3] x, float[4,6] W, float[6] B) => (y)
                      <int64[2] rows = {6,4}, int64[2] s = {12,3}, int64[2] i = {2,5}> { t = Transpose<perm = [0,2,1]>(x)
                      r = Reshape(t, rows) m = MatMul(r, W) d = Add(m, B) v = Reshape(d, s) y = Gather(v, i) })"},
      .build = rows_into_gather,
  });
}

}  // namespace onnxfit
