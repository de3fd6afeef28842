#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

Outcome layer_norm_in_four_axes(const Node& n, Builder& b) {
  Exprs inputs = b.inputs();
  const Expr x = inputs[0];
  require(x.rank() < 4, "the rank must be below 4");
  require(!n.is_output_used(1) && !n.is_output_used(2), "its statistics must be unused");
  Shape shape = x.shape();
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  inputs[0] = reshape(x, shape);
  return reshape(b.like(n, inputs, {{"axis", axis_of(n, b) - x.rank()}}), x.shape());
}

}  // namespace

void add_norm_rank_rules(Rules& rules) {
  rules.push_back({.name = "layer-norm-in-four-axes",
                   .roots = "LayerNormalization",
                   .accuracy = Accuracy::exact,
                   .identity = "A normalization of the last axes works as well with leading axes added.",
                   .fires = {"(float[2,3,5] x, float[5] G, float[5] B) => (y) { y = LayerNormalization(x, G, B) }",
                             "(float[N,4,5] x, float[4,5] G) => (y) { y = LayerNormalization<axis = 1>(x, G) }"},
                   .declines = {"(float[1,2,3,5] x, float[5] G) => (y) { y = LayerNormalization(x, G) }"},
                   .build = layer_norm_in_four_axes});
}

}  // namespace onnxfit
