#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/symbols.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "ops/pooling.hpp"
#include "ops/type_rules.hpp"

namespace onnxfit {
namespace {

const Shape* shape_of_rank(const Value* value, size_t least, size_t most = SIZE_MAX) {
  const Shape* shape = shape_of(value);
  if (shape && (shape->size() < least || shape->size() > most)) {
    fail("it needs rank {}{}, but is given {}", least, most > least ? " or more" : "", shape_text(*shape));
  }
  return shape;
}

Dim slid_size(const Node& node, const Window& window, size_t axis, const Dim& size) {
  const int64_t stride = window.strides[axis];
  const int64_t before = window.pads[axis];
  const int64_t padding = before + window.pads[axis + window.rank()];
  if (node.op == "ConvTranspose") {
    return ((size - 1) * stride) + window.output_padding[axis] + window.extent(axis) - padding;
  }
  const Dim room = size + padding - window.extent(axis);
  const bool is_pool = node.op.name().ends_with("Pool");
  const bool rounds_up = node.int_attr("ceil_mode", 0) != 0 && !node.string_attr("auto_pad", "").starts_with("SAME");
  if (room.is_static() && room.value() < 0) {
    // Runtimes give a pool one clipped window as long as the overhang is under a stride, and then none.
    if (is_pool && -room.value() < 2 * stride) return -room.value() < stride ? 1 : 0;
    fail("a window of {} does not fit a size of {}", window.extent(axis), (size + padding).text());
  }
  if (!rounds_up) {
    const Dim whole = floor_div(room, stride) + 1;
    const bool may_clip = is_pool && stride > 1 && !holds_window(window, axis, size);
    return may_clip ? qualified(whole, fmt::format("{} by {}", room.key(), stride)) : whole;
  }

  // A last window that would start in the padding is dropped.
  Dim count = ceil_div(room, stride) + 1;
  if (padding - before + stride <= window.extent(axis)) return count;
  if (!count.is_static()) return Dim::unknown();
  return (count.value() - 1) * stride >= size.value() + before ? count - 1 : count;
}

/// The output of a sliding window over `input`, with its channels unchanged.
Shape slid_shape(const Node& node, const Shape& input) {
  Shape shape = input;
  const std::optional<Window> window = window_of(node);
  const bool same = node.string_attr("auto_pad", "").starts_with("SAME") && node.op != "ConvTranspose";
  const Ints strides = node.ints_attr("strides", Ints(input.size() - 2, 1));
  for (size_t axis = 0; axis + 2 < input.size(); ++axis) {
    Dim& size = shape[axis + 2];
    if (window) {
      size = slid_size(node, *window, axis, size);
    } else {
      // ONNX Runtime pads a pool as if it had no dilation.
      const bool is_dilated_pool = node.op.name().ends_with("Pool") && element_count(node.ints_attr("dilations")) > 1;
      size = same && !is_dilated_pool && axis < strides.size() ? ceil_div(size, strides[axis]) : Dim::unknown();
    }
  }
  return shape;
}

void convolution(Node& node) {
  const bool quantized = node.op == "QLinearConv";
  const Shape* weights = shape_of_rank(node.input(quantized ? 3 : 1), 3);
  const Shape* input = shape_of_rank(node.input(0), 3);
  std::optional<Shape> shape;
  if (input || weights) shape = slid_shape(node, input ? *input : unknown_shape(weights->size()));
  if (shape) {
    const int64_t groups = node.int_attr("group");
    if (groups < 1) fail("group is {}", groups);
    const Dim channels = std::exchange((*shape)[1], Dim::unknown());
    if (weights) {
      const bool transposed = node.op == "ConvTranspose";
      if (weights->size() != shape->size()) fail("the input and the weights differ in rank");
      same_size(channels, transposed ? (*weights)[0] : (*weights)[1] * groups, "the input's and the weights' channels");
      if ((*weights)[0].is_static() && (*weights)[0].value() % groups != 0)
        fail("{} groups do not divide the weights", groups);
      (*shape)[1] = transposed ? (*weights)[1] * groups : (*weights)[0];
    }
  }
  const DType dtype = node.op == "ConvInteger" ? DType::int32 : node.input(quantized ? 7 : 0)->dtype();
  set_output(node, 0, dtype, std::move(shape));
}

void pool(Node& node) {
  if (node.ints_attr("kernel_shape").empty()) fail("kernel_shape is missing");
  const Shape* input = shape_of_rank(node.input(0), 3);
  const Shape shape = slid_shape(node, input ? *input : unknown_shape(node.ints_attr("kernel_shape").size() + 2));
  set_output(node, shape);
  set_output(node, 1, DType::int64, shape);
}

void global_pool(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (shape_of_rank(node.input(0), 2)) std::fill(shape->begin() + 2, shape->end(), 1);
  set_output(node, std::move(shape));
}

std::optional<Shape> product_shape(const Shape* left, const Shape* right) {
  if (!left || !right) return std::nullopt;
  const auto batch_of = [](const Shape& s) { return Shape(s.begin(), s.end() - std::min<int64_t>(2, std::ssize(s))); };
  same_size(left->back(), (*right)[right->size() > 1 ? right->size() - 2 : 0], "the inner sizes");
  Shape shape = broadcast_shapes(batch_of(*left), batch_of(*right));
  if (left->size() > 1) shape.push_back((*left)[left->size() - 2]);
  if (right->size() > 1) shape.push_back(right->back());
  return shape;
}

void matrix_product(Node& node) {
  const bool quantized = node.op == "QLinearMatMul";
  const DType dtype = node.op == "MatMulInteger" ? DType::int32 : node.input(quantized ? 7 : 0)->dtype();
  set_output(node, 0, dtype,
             product_shape(shape_of_rank(node.input(0), 1), shape_of_rank(node.input(quantized ? 3 : 1), 1)));
}

void gemm(Node& node) {
  const auto operand = [&](size_t slot, std::string_view flag) {
    Shape shape = shape_of_rank(node.input(slot), 2, 2) ? *shape_of(node.input(slot)) : unknown_shape(2);
    if (node.int_attr(flag) != 0) std::swap(shape[0], shape[1]);
    return shape;
  };
  const Shape left = operand(0, "transA");
  const Shape right = operand(1, "transB");
  const std::optional<Shape> shape = product_shape(&left, &right);
  if (const Shape* bias = shape_of_rank(node.input(2), 0, 2)) broadcast_shapes(*shape, *bias);
  set_output(node, shape);
}

void batch_normalization(Node& node) {
  const Shape* input = shape_of(node.input(0));
  const Shape* scale = shape_of(node.input(1));
  if (input && scale && input->size() > 1 && scale->size() == 1) same_size((*input)[1], (*scale)[0], "the channels");
  set_output(node, node.input(0)->type.shape);
  for (size_t slot = 1; slot < node.outputs().size(); ++slot) {
    set_output(node, slot, node.input(3)->dtype(), node.input(3)->type.shape);
  }
}

void layer_normalization(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (shape && shape_of(node.input(1))) broadcast_shapes(*shape, *shape_of(node.input(1)));
  set_output(node, 0, node.input(node.op == "RMSNormalization" ? 1 : 0)->dtype(), shape);
  if (shape) std::fill(shape->begin() + normal_axis(node.int_attr("axis"), std::ssize(*shape)), shape->end(), 1);
  for (const size_t slot : {1, 2}) set_output(node, slot, dtype_from_onnx(node.int_attr("stash_type")), shape);
}

void recurrence(Node& node) {
  const Shape input = shape_of_rank(node.input(0), 3, 3) ? *shape_of(node.input(0)) : unknown_shape(3);
  const Shape* weights = shape_of_rank(node.input(1), 3, 3);
  const Shape* recurrent = shape_of_rank(node.input(2), 3, 3);
  if (weights) same_size(input[2], (*weights)[2], "the input's and the weights' features");
  Dim hidden = recurrent ? (*recurrent)[2] : Dim::unknown();
  if (node.has_attr("hidden_size")) hidden = same_size(hidden, node.int_attr("hidden_size"), "the hidden sizes");
  const Dim directions = node.string_attr("direction") == "bidirectional" ? 2 : 1;
  const bool batch_first = node.int_attr("layout") != 0;
  set_output(node, batch_first ? Shape{input[0], input[1], directions, hidden}
                               : Shape{input[0], directions, input[1], hidden});
  const Shape state = batch_first ? Shape{input[0], directions, hidden} : Shape{directions, input[1], hidden};
  for (const size_t slot : {1, 2}) set_output(node, slot, node.input(0)->dtype(), state);
}

Dim scaled_size(const Dim& size, double scale, bool rounds) {
  if (size.is_static()) {
    // Runtimes multiply in float32, which decides whether 3 * (1/3) is 1.
    const double exact = static_cast<float>(size.value()) * static_cast<float>(scale);
    return exact < 0x1p62 ? static_cast<int64_t>(rounds ? std::round(exact) : exact) : Dim::unknown();
  }
  if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
  const double inverse = 1 / scale;
  return !rounds && inverse == std::floor(inverse) && inverse < 0x1p30 ? floor_div(size, static_cast<int64_t>(inverse))
                                                                       : Dim::unknown();
}

void resize(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (!shape) return set_output(node, std::nullopt);
  const int64_t rank = std::ssize(*shape);
  const Ints axes = normal_axes(node.ints_attr("axes", iota(0, rank)), rank);
  const std::optional<std::vector<double>> scales = resize_scales(node);
  const bool by_sizes = is_absent(node.input(2));
  const bool stretches = node.string_attr("keep_aspect_ratio_policy") == "stretch";
  const std::optional<std::vector<Dim>> sizes = by_sizes && stretches ? known_dims(node.input(3)) : std::nullopt;
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& size = (*shape)[axes[i]];
    if (sizes) {
      size = (*sizes)[i];
    } else {
      size = scales ? scaled_size(size, (*scales)[axes[i]], by_sizes) : Dim::unknown();
    }
  }
  set_output(node, std::move(shape));
}

}  // namespace

void add_layer_types(TypeRules& rules) {
  rules.add("Conv ConvInteger ConvTranspose QLinearConv", convolution);
  rules.add("AveragePool LpPool MaxPool", pool);
  rules.add("GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pool);
  rules.add("MatMul MatMulInteger QLinearMatMul", matrix_product);
  rules.add("Gemm", gemm);
  rules.add("BatchNormalization", batch_normalization);
  rules.add("LayerNormalization RMSNormalization", layer_normalization);
  rules.add("GRU LSTM RNN", recurrence);
  rules.add("Resize", resize);
}

}  // namespace onnxfit
