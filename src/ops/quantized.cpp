#include "ops/quantized.hpp"

#include <algorithm>
#include <numeric>

namespace onnxfit {

bool is_integer_product(const Node& node) {
  return node.is_any("ConvInteger MatMulInteger QLinearConv QLinearMatMul com.microsoft:QGemm");
}

std::vector<QuantizedTensor> quantized_tensors(Node& node) {
  const auto operand = [&](size_t slot) { return QuantizedTensor{&node, slot, slot + 1, slot + 2}; };
  const auto result = [&](size_t scale) { return QuantizedTensor{&node, std::nullopt, scale, scale + 1}; };
  std::vector<QuantizedTensor> tensors;
  if (is_quantize(node)) {
    tensors = {result(1)};
  } else if (is_dequantize(node)) {
    tensors = {operand(0)};
  } else if (!is_qlinear(node)) {
    if (is_integer_product(node)) tensors = {{&node, 0, std::nullopt, 2}, {&node, 1, std::nullopt, 3}};
  } else if (node.op == "com.microsoft:QLinearConcat") {
    for (size_t slot = 2; slot < node.inputs().size(); slot += 3) tensors.push_back(operand(slot));
    tensors.push_back(result(0));
  } else if (node.op == "com.microsoft:QLinearWhere") {
    tensors = {operand(1), operand(4), result(7)};
  } else if (node.op == "com.microsoft:QGemm") {
    tensors = {operand(0), operand(3)};
    if (node.input(8)) tensors.push_back(result(7));
  } else if (node.is_any("QLinearConv QLinearMatMul com.microsoft:QLinearAdd com.microsoft:QLinearMul")) {
    tensors = {operand(0), operand(3), result(6)};
  } else {
    tensors = {operand(0), result(3)};
  }
  // No schema has checked ONNX Runtime's own operators.
  if (!std::ranges::all_of(tensors, &QuantizedTensor::codes)) tensors.clear();
  return tensors;
}

std::vector<size_t> selected_inputs(const Node& node) {
  if (node.op == "Concat") {
    std::vector<size_t> slots(node.inputs().size());
    std::iota(slots.begin(), slots.end(), 0);
    return slots;
  }
  if (node.op == "Pad" && node.string_attr("mode") == "constant") return {0, 2};
  if (node.op == "Clip") {
    std::vector<size_t> slots = {0, 1, 2};
    std::erase_if(slots, [&](size_t slot) { return !node.input(slot); });
    return slots;
  }
  const bool repeats = node.op == "Resize" && node.string_attr("mode") == "nearest" &&
                       node.string_attr("coordinate_transformation_mode") != "tf_crop_and_resize";
  if (repeats || is_data_movement(node) || (node.op == "MaxPool" && !node.output(1))) return {0};
  return {};
}

bool ignores_offset(const Node& node) { return node.is_any("ArgMax ArgMin Shape Size"); }

}  // namespace onnxfit
