#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/attribute.hpp"
#include "ir/op_id.hpp"

namespace onnxfit::confirm {

/// One line of assets/op_templates.txt, which explains the notation.
struct OpTemplate {
  struct Operand {
    bool omitted = false;
    bool constant = false;
    DType dtype = DType::float32;
    /// Absent for any shape.
    std::optional<Ints> dims;
    /// Absent for any elements.
    std::optional<std::vector<double>> values;
    /// A sequence, map or optional, in ONNX's text format.
    std::string opaque;
  };

  std::vector<Operand> operands;
  /// In ONNX's text format, with the angle brackets. May be empty.
  std::string attributes;
  int outputs = 1;
};

/// The plainest first. Empty for a custom operator.
const std::vector<OpTemplate>& templates_of(OpId op);

}  // namespace onnxfit::confirm
