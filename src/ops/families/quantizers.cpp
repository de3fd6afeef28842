// ONNX's conversions between floats and integer codes.
#include "ops/families/family.hpp"

namespace onnxfit::families {
namespace {

void quantize_type(Node& node) {
  const int64_t named = node.int_attr("output_dtype");
  const DType implied = node.input(2) ? node.input(2)->dtype() : DType::uint8;
  set_output(node, 0, named != 0 ? dtype_from_onnx(named) : implied, node.input(0)->type.shape);
}

void dequantize_type(Node& node) {
  const int64_t named = node.int_attr("output_dtype");
  set_output(node, 0, named != 0 ? dtype_from_onnx(named) : node.input(1)->dtype(), node.input(0)->type.shape);
}

void dynamic_quantize_type(Node& node) {
  set_output(node, 0, DType::uint8, node.input(0)->type.shape);
  set_output(node, 1, DType::float32, Shape());
  set_output(node, 2, DType::uint8, Shape());
}

void restate_quantization(Speller& s) {
  const bool per_tensor = shape_of(s.node.input(1)) && product(*shape_of(s.node.input(1))) == 1;
  if (!per_tensor) s.needs(13, "a scale per channel");
  if (s.opset < 13) s.out.attributes.erase("axis");
  const bool quantizes = has(s.node, Trait::quantize);
  const Value* implies_type = s.node.input(quantizes ? 2 : 1);
  const DType implied = implies_type ? implies_type->dtype() : DType::uint8;
  if (s.opset < (quantizes ? 21 : 23) && implied == s.node.output()->dtype()) s.out.attributes.erase("output_dtype");
}

}  // namespace

void add_quantizers(OpTable& ops) {
  using enum Trait;
  // clang-format off
  ops.add({.traits = along_axis, .roles = {Role::data, Role::setting, Role::setting},
           .history = {.restate = restate_quantization}}, {
    {.ops = "QuantizeLinear", .traits = quantize, .type = quantize_type},
    {.ops = "DequantizeLinear", .traits = dequantize, .type = dequantize_type, .special_values = defined_everywhere},
  });
  ops.add({}, {
    {.ops = "DynamicQuantizeLinear", .traits = dynamic_quantize, .type = dynamic_quantize_type,
     .special_values = defined_everywhere},
  });
  // clang-format on
}

}  // namespace onnxfit::families
