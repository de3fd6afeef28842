#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "formats/arrays.hpp"
#include "graph/model.hpp"

namespace onnxfit::referee {

/// A small model that puts one node to the test.
struct Specimen {
  std::shared_ptr<const Model> written;
  /// Canonical. It holds `node`.
  std::shared_ptr<const Model> lifted;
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

/// One of an operator's forms in assets/forms.txt, and how to vary it.
struct Variant {
  enum class Batch : uint8_t { one, two, dynamic };
  static constexpr uint32_t all_at_run_time = ~0U;

  size_t form = 0;
  /// A form that this opset lacks is written at the nearest one that has it.
  int opset = 0;
  /// Of the first input, and all that share its type.
  std::optional<DType> dtype;
  /// Of the operands whose shape the form leaves open.
  std::optional<int> rank;
  Batch batch = Batch::one;
  /// Bit n makes input n a constant if it is none, and the other way round.
  uint32_t flipped = 0;
  bool with_defaults = false;
};

/// Writes out the attributes that are left to their defaults, as exporters do.
void spell_defaults(Node& node);

size_t form_count(const std::string& op);
/// Nothing if the variant is not valid ONNX in that range, or varies what the form does not have.
std::optional<Specimen> make_specimen(const std::string& op, const Variant& variant, OpsetRange opsets);
/// The newest opset of each of the operator's signatures in that range, newest first.
std::vector<int> signature_opsets(const std::string& op, OpsetRange opsets);

}  // namespace onnxfit::referee
