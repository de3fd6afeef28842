#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/attribute.hpp"

namespace onnxfit::referee {

/// One line of assets/forms.txt, which explains the notation.
struct Form {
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
const std::vector<Form>& forms_of(const std::string& op);

}  // namespace onnxfit::referee
