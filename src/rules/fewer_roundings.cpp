#include "rules/fewer_roundings.hpp"

#include "rewrite/expressions.hpp"
#include "rules/cleanup/affine.hpp"

namespace onnxfit {
namespace {

/// The bias then joins the 32-bit sums.
Outcome matmul_and_bias_as_gemm(const Node& root, Builder& b) {
  const size_t slot = root.constant_input(0) ? 1 : 0;
  const Node* layer = root.input(slot)->sole_consumer() ? root.input(slot)->produced_by("MatMul") : nullptr;
  const Tensor* weights = layer ? layer->constant_input(1) : nullptr;
  const Tensor* bias = root.constant_input(1 - slot);
  if (!weights || weights->rank() != 2 || !is_float(weights->dtype()) || !bias ||
      bias->dims() != Ints{weights->dims()[1]})
    return decline("it must add a constant vector to a product with constant weights");
  const Expr x = b.use(layer->input(0));
  const Ints dims = x.dims();
  const Expr rows = reshape_to_dims(x, {element_count(std::span(dims).first(dims.size() - 1)), dims.back()});
  return reshape(b.op("Gemm", {rows, b.use(layer->input(1)), b.input(1 - slot)}), b.output_shape());
}

/// Padding keeps the shift out of the convolution, but the factor can then fold into its weights.
Outcome shift_before_scale(const Node& root, Builder& b) {
  const Node* reader = root.output()->sole_consumer();
  const std::optional<AffineNode> shift =
      reader && reader->op == "Conv" && reader->constant_input(1) ? affine_of(root) : std::nullopt;
  const Node* source = shift && shift->x->sole_consumer() ? shift->x->produced_by("Mul") : nullptr;
  const std::optional<AffineNode> scale = source ? affine_of(*source) : std::nullopt;
  if (!scale || scale->axis || shift->axis)
    return decline("it must scale and shift a convolution's input by single numbers");
  return (b.use(scale->x) + (shift->channels[0].shift / scale->channels[0].scale)) * scale->channels[0].scale;
}

}  // namespace

const Rules& fewer_roundings_rules() {
  static const Rules rules = {{.name = "matmul-and-bias-as-gemm", .roots = "Add", .build = matmul_and_bias_as_gemm},
                              {.name = "shift-before-scale", .roots = "Add", .build = shift_before_scale}};
  return rules;
}

}  // namespace onnxfit
