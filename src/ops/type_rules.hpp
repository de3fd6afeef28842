#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/node.hpp"

// Type inference for the common operators, with symbolic sizes. libonnx covers the rest.
namespace onnxfit {

/// Sets the types of a node's outputs, which start out unknown. Required operands are present.
using TypeRule = void (*)(Node&);

class TypeRules {
 public:
  /// For space-separated operators.
  void add(const OpSet& ops, TypeRule rule);
  [[nodiscard]] TypeRule find(OpId op) const;

 private:
  std::unordered_map<OpId, TypeRule> rules_;
};

void add_arithmetic_types(TypeRules& rules);
void add_layer_types(TypeRules& rules);
void add_movement_types(TypeRules& rules);
void add_control_flow_types(TypeRules& rules);

void infer_unary_type(Node& node);
void infer_broadcast_type(Node& node);
void infer_reduction_type(Node& node);

/// Does nothing for an omitted output.
void set_output(Node& node, size_t slot, DType dtype, std::optional<Shape> shape);
/// Output 0, with the element type of input 0.
void set_output(Node& node, std::optional<Shape> shape);

/// The more precise of two sizes that must be equal. Throws `Error`, naming `what`, if they cannot be.
Dim same_size(const Dim& a, const Dim& b, std::string_view what);

/// Follows dynamic sizes through Shape, Gather, Concat and arithmetic: sets `Facts::contents`,
/// or `Facts::known` when the result does not depend on them.
void infer_contents(Node& node);

}  // namespace onnxfit
