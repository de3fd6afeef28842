// A matrix product whose rows are given the axes of an image.
#include "ops/geometry.hpp"
#include "rules/layers/families.hpp"
#include "rules/layers/parts.hpp"

namespace onnxfit::layers {
namespace {

Outcome matmul_rows_in_four_axes(const Node& /*n*/, Builder& b) {
  const Expr left = b.input(0);
  require(left.rank() > 1 && left.rank() != 4, "the left operand must have rows, and a rank other than 4");
  require(b.input(1).rank() == 2, "the right operand must be a matrix");
  const Expr rows = reshape(left, {1, 1, product(leading(left.shape(), -1)), left.dim(-1)});
  return reshape(matmul(rows, b.input(1)), b.output_shape());
}

}  // namespace

void add_matmul_row_rules(Rules& rules) {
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
