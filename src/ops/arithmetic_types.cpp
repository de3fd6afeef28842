#include <algorithm>

#include "base/fail.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "ops/type_rules.hpp"

namespace onnxfit {
namespace {

std::optional<Shape> reduced_shape(const Shape& shape, const Ints& axes, bool keep_dims) {
  Shape result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool reduced = std::ranges::find(axes, axis) != axes.end();
    if (!reduced || keep_dims) result.push_back(reduced ? 1 : shape[axis]);
  }
  return result;
}

void arg_extreme(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (shape) {
    shape =
        reduced_shape(*shape, {normal_axis(node.int_attr("axis"), std::ssize(*shape))}, node.int_attr("keepdims") != 0);
  }
  set_output(node, 0, DType::int64, std::move(shape));
}

void top_k(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (shape) {
    const std::optional<std::vector<Dim>> k = known_dims(node.input(1));
    Dim& size = (*shape)[normal_axis(node.int_attr("axis"), std::ssize(*shape))];
    const Dim count = k && k->size() == 1 ? k->front() : Dim::unknown();
    if (count.is_static() && size.is_static() && count.value() > size.value()) {
      fail("it takes the top {} of only {}", count.value(), size.value());
    }
    size = count;
  }
  set_output(node, shape);
  set_output(node, 1, DType::int64, shape);
}

void along_axis(Node& node) {
  if (const std::optional<int64_t> rank = node.input(0)->rank()) normal_axis(node.int_attr("axis"), *rank);
  set_output(node, node.input(0)->type.shape);
}

void dropout(Node& node) {
  set_output(node, node.input(0)->type.shape);
  set_output(node, 1, DType::boolean, node.input(0)->type.shape);
}

void quantize(Node& node) {
  const int64_t named = node.int_attr("output_dtype");
  const DType implied = node.input(2) ? node.input(2)->dtype() : DType::uint8;
  set_output(node, 0, named != 0 ? dtype_from_onnx(named) : implied, node.input(0)->type.shape);
}

void dequantize(Node& node) {
  const int64_t named = node.int_attr("output_dtype");
  set_output(node, 0, named != 0 ? dtype_from_onnx(named) : node.input(1)->dtype(), node.input(0)->type.shape);
}

void dynamic_quantize(Node& node) {
  set_output(node, 0, DType::uint8, node.input(0)->type.shape);
  set_output(node, 1, DType::float32, Shape());
  set_output(node, 2, DType::uint8, Shape());
}

}  // namespace

void infer_unary_type(Node& node) {
  DType dtype = node.input(0)->dtype();
  if (node.op == "Cast") dtype = dtype_from_onnx(node.int_attr("to"));
  if (node.op == "CastLike") dtype = node.input(1)->dtype();
  if (node.op == "IsNaN" || node.op == "IsInf") dtype = DType::boolean;
  set_output(node, 0, dtype, node.input(0)->type.shape);
}

void infer_broadcast_type(Node& node) {
  std::optional<Shape> shape = Shape();
  for (const Value* input : node.inputs()) {
    shape = shape && shape_of(input) ? std::optional(broadcast_shapes(*shape, *shape_of(input))) : std::nullopt;
  }
  const bool compares = node.is_any("Equal Greater GreaterOrEqual Less LessOrEqual");
  set_output(node, 0, compares ? DType::boolean : node.input(node.op == "Where" ? 1 : 0)->dtype(), std::move(shape));
}

void infer_reduction_type(Node& node) {
  const Shape* shape = shape_of(node.input(0));
  const std::optional<Ints> axes = reduced_axes(node);
  const bool keep_dims = node.int_attr("keepdims") != 0;
  std::optional<Shape> result;
  if (shape && axes) result = reduced_shape(*shape, *axes, keep_dims);
  if (shape && !axes && keep_dims) result = unknown_shape(shape->size());
  set_output(node, std::move(result));
}

void add_arithmetic_types(TypeRules& rules) {
  rules.add("CastLike", infer_unary_type);
  rules.add("ArgMax ArgMin", arg_extreme);
  rules.add("TopK", top_k);
  rules.add("Softmax LogSoftmax Hardmax LpNormalization", along_axis);
  rules.add("Dropout", dropout);
  rules.add("QuantizeLinear", quantize);
  rules.add("DequantizeLinear", dequantize);
  rules.add("DynamicQuantizeLinear", dynamic_quantize);
  rules.add(
      "CumProd CumSum GroupNormalization InstanceNormalization LRN MeanVarianceNormalization ReverseSequence "
      "ScatterElements ScatterND Trilu",
      [](Node& node) { set_output(node, node.input(0)->type.shape); });
}

}  // namespace onnxfit
