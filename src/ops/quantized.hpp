#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"
#include "ops/traits.hpp"

// The operators that read or give codes, which are the integers that stand for reals, and where their parameters are.
namespace onnxfit {

inline bool is_quantize(const Node& node) { return has(node, Trait::quantize); }
inline bool is_dequantize(const Node& node) { return has(node, Trait::dequantize); }
inline bool is_quantizer(const Node& node) { return has(node, Trait::quantize | Trait::dequantize); }
/// It does on codes what its `float_op_of` does between DequantizeLinear and QuantizeLinear.
inline bool is_qlinear(const Node& node) { return static_cast<bool>(float_op_of(node.op)); }
/// A convolution or a matrix product of codes. Its first two `quantized_tensors` are the factors.
bool is_integer_product(const Node& node);

/// An operand or the result of a node, with the slots of its parameters.
struct QuantizedTensor {
  Node* node = nullptr;
  /// Absent for the result.
  std::optional<size_t> slot;
  /// Absent for MatMulInteger and ConvInteger.
  std::optional<size_t> scale_slot;
  size_t zero_point_slot = 0;

  [[nodiscard]] Value* codes() const { return slot ? node->input(*slot) : node->output(); }
  /// Null if omitted.
  [[nodiscard]] Value* scale() const { return scale_slot ? node->input(*scale_slot) : nullptr; }
  [[nodiscard]] Value* zero_point() const { return node->input(zero_point_slot); }
};
/// The operands, then the result. A bias is not among them. Empty for a node that knows nothing of quantization.
std::vector<QuantizedTensor> quantized_tensors(Node& node);

/// The inputs from which a node selects the elements of its results, if it does nothing else: a view, a Concat, a
/// MaxPool. Such a node commutes with any increasing map, so it does to codes what it does to reals. Pad's value is
/// listed even if it is omitted.
std::vector<size_t> selected_inputs(const Node& node);
/// Its result is the same if all codes move by one amount.
bool ignores_offset(const Node& node);

}  // namespace onnxfit
