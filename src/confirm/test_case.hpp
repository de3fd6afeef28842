#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/arrays.hpp"
#include "ir/attribute.hpp"
#include "ir/model.hpp"
#include "ir/op_id.hpp"

namespace onnxfit::confirm {

/// A small model that puts one node to the test.
struct TestCase {
  std::shared_ptr<const FileModel> written;
  /// Canonical. It holds `node`.
  std::shared_ptr<const CanonicalModel> imported;
  const Node* node = nullptr;
  int opset = 0;
  /// For the inputs that need particular values, such as a shape.
  NamedTensors data;
};

/// Inclusive.
struct OpsetRange {
  int least = 0;
  int most = 0;
};

/// One of an operator's templates in assets/op_templates.txt, and how to vary it.
struct Variant {
  enum class Batch : uint8_t { one, two, dynamic };
  static constexpr uint32_t all_at_run_time = ~0U;

  size_t template_index = 0;
  /// A template that this opset lacks is written at the nearest one that has it.
  int opset = 0;
  /// Of the first input, and all that share its type.
  std::optional<DType> dtype;
  /// Of the operands whose shape the template leaves open.
  std::optional<int> rank;
  Batch batch = Batch::one;
  /// Bit n makes input n a constant if it is none, and the other way round.
  uint32_t flipped = 0;
  bool with_defaults = false;
};

/// Writes out the attributes that are left to their defaults, as exporters do.
void spell_defaults(Node& node);

/// Nothing if the variant is not valid ONNX in that range, or varies what the template does not have.
std::optional<TestCase> make_test_case(OpId op, const Variant& variant, OpsetRange opsets);
/// The newest opset of each of the operator's signatures in that range, newest first.
std::vector<int> signature_opsets(OpId op, OpsetRange opsets);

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
