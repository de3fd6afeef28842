#include "backends/finn/layers.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/finn/thresholds.hpp"
#include "base/text.hpp"
#include "ops/qonnx.hpp"
#include "ops/traits.hpp"
#include "rewrite/expressions.hpp"

namespace onnxfit::finn {
namespace {

using Inputs = std::vector<const Signal*>;

/// The operands that vary, at the size of the node's result.
std::vector<Signal> broadcast_operands(Circuit& circuit, const Node& node, const Inputs& inputs) {
  const Ints dims = *node.output()->dims();
  const auto whole = std::ranges::find_if(inputs, [&](const Signal* x) { return x && x->view.dims == dims; });
  std::vector<Signal> operands;
  for (const Signal* input : inputs) {
    if (input) operands.push_back(broadcast(circuit, *input, dims, whole == inputs.end() ? nullptr : *whole));
  }
  return operands;
}

Signal sum_of(Circuit& circuit, const Node& node, const Inputs& inputs) {
  std::optional<Signal> sum;
  for (Signal& term : broadcast_operands(circuit, node, inputs)) {
    if (sum && node.op == "Sub") term = with_steps(std::move(term), {{Step::Kind::multiply, -1}});
    sum = sum ? add_signals(circuit, *std::move(sum), std::move(term)) : std::move(term);
    sum->join = &node;
  }
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const Tensor* constant = node.constant_input(slot);
    if (constant) sum = add_constant(circuit, *std::move(sum), constant, constant->dims(), 1);
  }
  return *std::move(sum);
}

/// MatMul, Gemm and XnorPopcountMatMul.
Signal dense(Circuit& circuit, const Node& node, const Inputs& inputs) {
  const bool is_gemm = node.op == "Gemm";
  const bool is_xnor = !is_gemm && node.op != "MatMul";
  const Tensor& matrix = constant_operand(node, 1);
  const Ints& dims = matrix.dims();
  if (dims.size() < 2 || dims.back() * dims[dims.size() - 2] != matrix.size() || (is_gemm && node.int_attr("transA"))) {
    throw Refusal{"the activations must be rows, and the weights one matrix", "", true};
  }
  const int64_t rows = inputs[0]->view.dims.back();
  const int64_t width = matrix.size() / rows;
  Numbers columns = matrix.doubles();
  if (!is_gemm || node.int_attr("transB") == 0) {
    const Numbers by_row = columns;
    for (int64_t i = 0; i < matrix.size(); ++i) columns[(i % width * rows) + (i / width)] = by_row[i];
  }
  Signal x = *inputs[0];
  if (is_xnor) {
    for (double& weight : columns) weight = (2 * weight) - 1;
    x = with_steps(std::move(x), {{Step::Kind::multiply, 2}, {Step::Kind::add, -1}});
  }
  const Weights weights = integer_weights(columns, rows, node.input(1)->name);
  const auto last_axis = std::ssize(x.view.dims) - 1;
  const Arranged arranged = arrange(circuit, settle(circuit, std::move(x)), last_axis);
  Signal y = apply_weights(circuit, arranged.signal, weights, arranged.channels);
  y.view = {*node.output()->dims()};
  if (is_xnor) return with_steps(y, {{Step::Kind::add, static_cast<double>(rows)}, {Step::Kind::multiply, 0.5}});
  if (!is_gemm) return y;

  y = with_steps(std::move(y), {{Step::Kind::multiply, node.float_attr("alpha")}});
  if (!node.input(2)) return y;
  const Tensor& bias = constant_operand(node, 2);
  return add_constant(circuit, std::move(y), &bias, bias.dims(), node.float_attr("beta"));
}

/// DepthToSpace or SpaceToDepth, as the transposition that defines it.
Expr shuffle_blocks(const Node& node, Expr x) {
  const Ints dims = *node.output()->dims();
  const int64_t block = node.int_attr("blocksize");
  if (node.op == "SpaceToDepth") {
    x = transpose(reshape_to_dims(x, {dims[0], x.size(1), dims[2], block, dims[3], block}), {0, 3, 5, 1, 2, 4});
  } else if (node.string_attr("mode") == "CRD") {
    x = transpose(reshape_to_dims(x, {dims[0], dims[1], block, block, x.size(2), x.size(3)}), {0, 1, 4, 2, 5, 3});
  } else {
    x = transpose(reshape_to_dims(x, {dims[0], block, block, dims[1], x.size(2), x.size(3)}), {0, 3, 4, 1, 5, 2});
  }
  return reshape_to_dims(x, dims);
}

/// Applies the operator to the places of the elements, and so changes the view alone.
std::vector<Signal> moved(const Node& node, const Signal& x) {
  Graph scratch;
  Builder b(scratch);
  Exprs operands{b.constant(Tensor::from_ints(DType::int64, x.view.dims, places_of(x.view, x.channels())))};
  for (size_t slot = 1; slot < node.inputs().size(); ++slot) {
    operands.push_back(node.input(slot) ? b.constant(constant_operand(node, slot)) : Expr());
  }
  const Exprs outputs = node.is_any("DepthToSpace SpaceToDepth")
                            ? Exprs{shuffle_blocks(node, operands.front())}
                            : b.op_with_outputs(node.op, operands, node.outputs().size(), node.attributes);
  // The first node that loses the order of the pixels keeps the blame for it.
  const Node* mover = keeps_pixels(x.view, x.stream_dims()) ? &node : x.view.moved_by;
  std::vector<Signal> results;
  for (const Expr& places : outputs) {
    if (!places.is_constant()) throw Refusal{"FINN has no such rearrangement", "", true};
    results.push_back(x);
    results.back().view = view_of_places(places.dims(), places.ints(), x.stream_dims());
    results.back().view.moved_by = mover;
  }
  return results;
}

/// QuantAvgPool2d: the rounded sum of a window, shifted right.
Signal truncated_sum(Circuit& circuit, const Node& node, const Signal& x) {
  const Quantizer shift{.kind = Quantizer::Kind::trunc,
                        .rounding = Rounding::floor,
                        .levels = {-0x1p53, 0x1p53},
                        .channels = {{.divisor = std::exp2(qonnx_pool_shift(node))}}};
  Signal sum = sum_pool(circuit, node, x);
  sum.view.dims = *node.output()->dims();
  return quantize(circuit, std::move(sum), shift, {}).signal;
}

Signal follow_one(Circuit& circuit, const Node& node, const Inputs& inputs) {
  if (const std::optional<Elementwise> map = elementwise_of(node)) {
    Signal x = *inputs[map->slot];
    x.view.dims = *node.output()->dims();
    return follow_elementwise(circuit, *map, std::move(x));
  }
  const bool all_vary = std::ranges::count(inputs, nullptr) == 0;
  const bool adds = node.op == "Sum" || (node.is_any("Add Sub") && all_vary);
  if (adds && is_float(node.output()->dtype())) return sum_of(circuit, node, inputs);
  if (node.op == "Mul" && all_vary && is_float(node.output()->dtype())) {
    const std::vector<Signal> factors = broadcast_operands(circuit, node, inputs);
    return multiply_signals(circuit, factors[0], factors[1]);
  }
  if (node.op == "Concat" && all_vary) {
    std::vector<Signal> parts;
    for (const Signal* input : inputs) parts.push_back(*input);
    return concatenate(circuit, std::move(parts), normal_axis(node.int_attr("axis"), *node.output()->rank()));
  }
  if (const Signal* x = inputs.front()) {
    const std::string_view op = qonnx_op(node);
    if (is_view(node)) {
      Signal y = *x;
      if (keeps_pixels(y.view, y.stream_dims())) y.view.moved_by = &node;
      return y;
    }
    if (node.is_any("MatMul Gemm") || op == "XnorPopcountMatMul") return dense(circuit, node, inputs);
    if (node.op == "Conv") return convolve(circuit, node, *x);
    if (node.op == "ConvTranspose") return convolve_transposed(circuit, node, *x);
    if (node.op == "Expand") return broadcast(circuit, *x, *node.output()->dims(), nullptr);
    if (node.op == "Pad") return pad_signal(circuit, node, *x);
    if (node.op == "Resize") return upsample(circuit, node, *x);
    if (op == "Im2Col") return image_to_columns(circuit, node, *x);
    if (op == "QuantAvgPool2d") return truncated_sum(circuit, node, *x);
    if (is_max_pool(node)) return max_pool(circuit, node, *x);
    if (is_sum_pool(node)) return sum_pool(circuit, node, *x);
  }
  throw Refusal{"FINN has no integer form of this operator, or none for these operands", "", true};
}

}  // namespace

const Tensor& constant_operand(const Node& node, size_t slot) {
  const Tensor* tensor = node.constant_input(slot);
  if (!tensor) throw Refusal{"only the first operand may vary", in_quotes(node.input(slot)->name) + " does too", true};
  return *tensor;
}

Signal add_constant(Circuit& circuit, Signal x, const Tensor* constant, const Ints& dims, double factor) {
  if (!constant) return x;
  const Numbers values = spread(circuit, x, dims, constant->doubles());
  for (int64_t channel = 0; channel < x.channels(); ++channel) {
    if (!std::isfinite(values[channel] * factor)) throw Refusal{"scales and biases must be finite", ""};
    append_steps(x, channel, {{Step::Kind::add, values[channel] * factor}});
  }
  return x;
}

Signal follow_elementwise(Circuit& circuit, const Elementwise& map, Signal x) {
  const Numbers which = spread(circuit, x, map.dims, run_indices(map.steps));
  for (int64_t channel = 0; channel < x.channels(); ++channel) {
    append_steps(x, channel, map.steps[static_cast<size_t>(which[channel])]);
  }
  return x;
}

std::vector<Signal> follow(Circuit& circuit, const Node& node, const Inputs& inputs) {
  if (node.is_any("Transpose Slice Split Gather DepthToSpace SpaceToDepth") && inputs.front()) {
    std::vector<Signal> outputs = moved(node, *inputs.front());
    if (!node.is_any("Slice Split") || inputs.front()->view.dims.size() < 3) return outputs;
    // Cropping at once spares the later layers those pixels.
    for (Signal& y : outputs) y = drop_unused_pixels(circuit, std::move(y), channel_axis(*inputs.front()));
    return outputs;
  }
  if (node.is_output_used(1)) throw Refusal{"only the first output may be used", "", true};
  Signal y = follow_one(circuit, node, inputs);
  y.view.dims = *node.output()->dims();
  return {std::move(y)};
}

}  // namespace onnxfit::finn
