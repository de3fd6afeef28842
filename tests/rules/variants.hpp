#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrays.hpp"
#include "ir/model.hpp"

namespace onnxfit::test {

/// An example with one thing changed. It need not be valid: ONNX Runtime decides that.
struct Variant {
  enum class Kind : uint8_t { example, type, rank, size, opset, operand, empty };

  Kind kind = Kind::example;
  std::string name;
  /// What ONNX Runtime runs for reference, and whose inputs are seeded.
  FileModel original;
  /// What the rule is shown, if that is less than `original` tells.
  std::optional<FileModel> vague;
  /// For the inputs that `vague` has in place of constants.
  NamedTensors constants;

  [[nodiscard]] const FileModel& shown() const { return vague ? *vague : original; }
};

/// The example itself, then the same in other element types, ranks, sizes and opsets, with less known about its
/// operands, and with each size 0.
std::vector<Variant> variants_of(std::string_view example);

}  // namespace onnxfit::test
