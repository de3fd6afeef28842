// One matrix product as others of a simpler form.
#include <algorithm>

#include "rules/helpers.hpp"

namespace onnxfit::layers {
namespace {

/// The elements of all the products that a Mul may hold at once: 1 GB of float32.
constexpr int64_t most_products = int64_t{1} << 28U;

Shape batch_of(Expr x) {
  require(x.rank() >= 2, "both operands must be matrices");
  return leading(x.shape(), -2);
}

Expr with_batch(Expr x, const Shape& batch) { return reshape(x, joined(batch, {x.dim(-2), x.dim(-1)})); }

/// The batch that both operands have.
Shape common_batch(Builder& b) {
  Shape batch = batch_of(b.input(0));
  require(batch == batch_of(b.input(1)), "the batches must be identical");
  return batch;
}

Outcome matmul_vectors_as_matrices(const Node& /*n*/, Builder& b) {
  const Expr left = b.input(0);
  const Expr right = b.input(1);
  if (left.rank() > 1 && right.rank() > 1) return decline("no operand is a vector");
  const Expr row = left.rank() == 1 ? unsqueeze(left, {0}) : left;
  return reshape(matmul(row, right.rank() == 1 ? unsqueeze(right, {1}) : right), b.output_shape());
}

Outcome matmul_batch_into_rows(const Node& /*n*/, Builder& b) {
  const Expr left = b.input(0);
  const Expr right = b.input(1);
  if (batch_of(left).empty() && batch_of(right).empty()) return decline("there is no batch");
  require(product(batch_of(right)) == Dim(1), "the right operand must be one matrix");
  const Expr rows = reshape(left, {product(leading(left.shape(), -1)), left.dim(-1)});
  return reshape(matmul(rows, with_batch(right, {})), b.output_shape());
}

Outcome matmul_expand_batches(const Node& /*n*/, Builder& b) {
  if (batch_of(b.input(0)) == batch_of(b.input(1))) return decline("the batches are identical already");
  // Devices and runtimes prepare constant weights only when they are 2-D.
  if (b.input(1).is_constant() && product(batch_of(b.input(1))) == Dim(1))
    return decline("the batch can join the rows");
  const Shape batch = leading(b.output_shape(), -2);
  const auto expanded = [&](Expr x, Expr other) {
    const Shape shape = joined(batch, {x.dim(-2), x.dim(-1)});
    if (product(batch_of(x)) == product(batch)) return reshape(x, shape);
    require(!x.is_constant() || x.tensor().size() <= large_size * large_size, "the weights are too large to repeat");
    // Expand broadcasts too, and the other batch is at hand where the result's may not be.
    return expand(x, static_dims(batch) ? shape : joined(batch_of(other), {x.dim(-2), x.dim(-1)}));
  };
  const Expr left = expanded(b.input(0), b.input(1));
  return matmul(left, expanded(b.input(1), b.input(0)));
}

Expr product_in_batch(Builder& b, const Shape& batch) {
  const Expr left = with_batch(b.input(0), batch);
  return reshape(matmul(left, with_batch(b.input(1), batch)), b.output_shape());
}

Outcome matmul_as_rank_3(const Node& /*n*/, Builder& b) {
  const Shape batch = common_batch(b);
  if (batch.size() < 2) return decline("the rank is 3 or less");
  return product_in_batch(b, {product(batch)});
}

Outcome matmul_as_rank_4(const Node& /*n*/, Builder& b) {
  const Shape batch = common_batch(b);
  if (batch.size() == 2 && batch[0] == Dim(1)) return decline("the rank is 4 already");
  return product_in_batch(b, {1, product(batch)});
}

Outcome matmul_swap_operands(const Node& /*n*/, Builder& b) {
  const Expr left = b.input(0);
  const Expr right = b.input(1);
  const bool fewer = batch_of(left).size() < batch_of(right).size();
  if (right.is_constant() || !(left.is_constant() || fewer)) return decline("the left operand must be the simpler");
  const Expr swapped = transposed(right);
  return transposed(matmul(swapped, transposed(left)));
}

Outcome matmul_unroll_batch(const Node& /*n*/, Builder& b) {
  const Dim count = product(common_batch(b));
  require(count.is_static() && count.value() > 1 && count.value() <= most_copies, "the batch must be static and small");
  const auto matrices = [&](Expr x) {
    require(x.dim(-2).is_static(), "the number of rows must be static");
    return split_evenly(reshape(x, {count * x.dim(-2), x.dim(-1)}), 0, count.value());
  };
  Exprs products = matrices(b.input(0));
  const Exprs rights = matrices(b.input(1));
  for (size_t i = 0; i < products.size(); ++i) products[i] = matmul(products[i], rights[i]);
  return reshape(concat(products, 0), b.output_shape());
}

Outcome matmul_as_sum_of_products(const Node& /*n*/, Builder& b) {
  Expr left = b.input(0);
  Expr right = b.input(1);
  if (const Shape batch = batch_of(left); batch == batch_of(right) && batch.size() > 1) {
    left = with_batch(left, {product(batch)});
    right = with_batch(right, {product(batch)});
  }
  require(left.dim(-1) != 0, "there must be something to sum");
  const Dim count = product(b.output_shape()) * left.dim(-1);
  require(!count.is_static() || count.value() <= most_products, "the products would need too much memory");
  const Expr columns = unsqueeze(left, {left.rank()});
  const Expr products = columns * unsqueeze(right, {right.rank() - 2});
  return reshape(reduce("ReduceSum", products, {products.rank() - 2}, true), b.output_shape());
}

Outcome matmul_halve(const Node& /*n*/, Builder& b) {
  const Expr left = b.input(0);
  const Expr right = b.input(1);
  require(left.rank() >= 2 && right.rank() >= 2, "both operands must be matrices");
  const auto known = [](const Dim& size) { return size.is_static() ? size.value() : 0; };
  const int64_t largest = std::max({known(left.dim(-2)), known(right.dim(-2)), known(right.dim(-1))});
  if (largest <= large_size) return decline("no size is above {}", large_size);
  const bool columns = known(right.dim(-1)) == largest;
  const bool rows = !columns && known(left.dim(-2)) == largest;
  const Exprs lefts = columns ? Exprs{left, left} : halves(left, rows ? -2 : -1);
  const Exprs rights = rows ? Exprs{right, right} : halves(right, columns ? -1 : -2);
  const Exprs parts{matmul(lefts[0], rights[0]), matmul(lefts[1], rights[1])};
  return columns || rows ? concat(parts, columns ? -1 : -2) : parts[0] + parts[1];
}

Outcome matmul_rows_in_four_axes(const Node& /*n*/, Builder& b) {
  const Expr left = b.input(0);
  require(left.rank() > 1 && left.rank() != 4, "the left operand must have rows, and a rank other than 4");
  require(b.input(1).rank() == 2, "the right operand must be a matrix");
  const Expr rows = reshape(left, {1, 1, product(leading(left.shape(), -1)), left.dim(-1)});
  return reshape(matmul(rows, b.input(1)), b.output_shape());
}

}  // namespace

void add_matmul_rules(Rules& rules) {
  constexpr std::string_view plain = "(float[3,4] x, float[4,5] W) => (y) { y = MatMul(x, W) }";
  constexpr std::string_view batched =
      "(float[N,3,S,4] x) => (y) { z = Transpose<perm=[0,1,3,2]>(x) y = MatMul(x, z) }";
  constexpr std::string_view broadcast = "(float[2,1,3,4] x, float[3,4,5] z) => (y) { y = MatMul(x, z) }";
  rules.push_back({
      .name = "matmul-vectors-as-matrices",
      .roots = "MatMul",
      .identity = "A vector is one row on the left, or one column on the right.",
      .fires = {"(float[4] x, float[N,4,5] z) => (y) { y = MatMul(x, z) }",
                "(float[N,3,4] x, float[4] W) => (y) { y = MatMul(x, W) }",
                "(float[4] x, float[4] z) => (y) { y = MatMul(x, z) }"},
      .declines = {plain},
      .build = matmul_vectors_as_matrices,
  });
  rules.push_back({
      .name = "matmul-batch-into-rows",
      .roots = "MatMul",
      .identity = "A batch of matrices times one matrix is one 2-D product over all their rows.",
      .fires = {"(float[N,S,4] x, float[4,5] W) => (y) { y = MatMul(x, W) }",
                "(float[2,3,4] x, float[1,1,4,5] z) => (y) { y = MatMul(x, z) }"},
      .declines = {plain, batched},
      .build = matmul_batch_into_rows,
  });
  rules.push_back({
      .name = "matmul-expand-batches",
      .roots = "MatMul",
      .identity = "Batches that broadcast are expanded to be identical.",
      .fires = {broadcast, "(float[N,3,4] x, float[N,4,5] z) => (y) { y = MatMul(x, z) }",
                "(float[3,4] W, float[N,4,5] x) => (y) { y = MatMul(W, x) }"},
      .declines = {batched},
      .build = matmul_expand_batches,
  });
  rules.push_back({
      .name = "matmul-as-rank-3",
      .roots = "MatMul",
      .identity = "Identical batch axes merge into one.",
      .fires = {batched},
      .declines = {plain, broadcast},
      .build = matmul_as_rank_3,
  });
  rules.push_back({
      .name = "matmul-as-rank-4",
      .roots = "MatMul",
      .identity = "Identical batch axes become [1, batch].",
      .fires = {plain, batched},
      .declines = {broadcast},
      .build = matmul_as_rank_4,
  });
  rules.push_back({
      .name = "matmul-swap-operands",
      .roots = "MatMul",
      .identity = "a * b = (b' * a')', which moves a constant or a single matrix to the right.",
      .fires = {"(float[3,4] W, float[N,4,5] x) => (y) { y = MatMul(W, x) }"},
      .declines = {plain},
      .build = matmul_swap_operands,
  });
  rules.push_back({
      .name = "matmul-unroll-batch",
      .roots = "MatMul",
      .identity = "A batched product is the Concat of one 2-D product per matrix.",
      .fires = {"(float[2,3,2,4] x, float[2,3,4,5] W) => (y) { y = MatMul(x, W) }"},
      .declines = {plain, batched},
      .build = matmul_unroll_batch,
  });
  rules.push_back({
      .name = "matmul-as-sum-of-products",
      .roots = "MatMul",
      .identity = "y[i,j] = ReduceSum over k of a[i,k] * b[k,j], with one broadcasting Mul.",
      .fires = {plain, batched, broadcast},
      .declines = {"(float[1024,1024] x, float[1024,1024] z) => (y) { y = MatMul(x, z) }"},
      .build = matmul_as_sum_of_products,
  });
  rules.push_back({
      .name = "matmul-halve",
      .roots = "MatMul",
      .identity = "The largest size above 1024 is done in two halves.",
      .fires = {"(float[N,3,2] x, float[2,1025] W) => (y) { y = MatMul(x, W) }",
                "(float[N,1025] x, float[1025,3] W) => (y) { y = MatMul(x, W) }",
                "(float[2,1025,2] x, float[2,2,3] z) => (y) { y = MatMul(x, z) }"},
      .declines = {plain},
      .build = matmul_halve,
  });
  rules.push_back({
      .name = "matmul-rows-in-four-axes",
      .roots = "MatMul",
      .identity = "All the rows that one matrix multiplies are the height of a 4-D tensor.",
      .fires = {"(float[N,3,4] x, float[4,5] W) => (y) { y = MatMul(x, W) }",
                "(float[3,4] x, float[4,5] z) => (y) { y = MatMul(x, z) }"},
      .declines = {"(float[1,2,3,4] x, float[4,5] W) => (y) { y = MatMul(x, W) }",
                   "(float[2,3,4] x, float[2,4,5] z) => (y) { y = MatMul(x, z) }"},
      .build = matmul_rows_in_four_axes,
  });
}

}  // namespace onnxfit::layers
