#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/node.hpp"

namespace onnxfit {

/// How one canonical node is written at an older opset.
struct Spelling {
  /// One of the node's own operands, a constant made for the occasion, or neither if omitted.
  struct Operand {
    Value* value = nullptr;
    std::optional<Tensor> made;

    [[nodiscard]] bool present() const { return value || made; }
    [[nodiscard]] const Tensor* constant() const { return made ? &*made : value ? value->constant() : nullptr; }
  };

  OpId op;
  std::vector<Operand> inputs;
  Attributes attributes;
  /// Why there is no such spelling; empty if there is.
  std::string fault;
};

Spelling spell(const Node& node, int opset);
/// The `fault` of that spelling, found faster.
std::string spelling_fault(const Node& node, int opset);

}  // namespace onnxfit
