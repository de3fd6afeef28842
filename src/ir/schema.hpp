#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/dtype.hpp"
#include "ir/op_id.hpp"

namespace onnxfit {

/// ONNX's operator signatures. The table is generated from libonnx during the build, because
/// loading libonnx and registering its schemas takes longer than most commands do.
struct Schema {
  struct Parameter {
    enum class Arity : uint8_t { single, optional, variadic };
    std::string_view name;
    /// Parameters with the same non-empty variable have the same type.
    std::string_view type_variable;
    /// Bit n is set if tensors of DType n are allowed.
    uint64_t types;
    Arity arity;

    [[nodiscard]] bool allows(DType type) const { return ((types >> static_cast<unsigned>(type)) & 1U) != 0; }
  };

  struct AttributeSpec {
    enum class Kind : uint8_t { integer, real, text, integers, reals, texts, tensor, graph, other };
    std::string_view name;
    Kind kind;
    bool required;
    /// Defaults are recorded for the first three kinds.
    bool has_default;
    double default_number;
    std::string_view default_text;
  };

  OpId op;
  int since;
  bool deprecated;
  bool has_function_body;
  std::span<const Parameter> inputs;
  std::span<const Parameter> outputs;
  std::span<const AttributeSpec> attributes;

  [[nodiscard]] const AttributeSpec* attribute(std::string_view name) const;
  /// The parameter that covers a slot, or null past the end.
  [[nodiscard]] const Parameter* input(size_t slot) const;
  [[nodiscard]] const Parameter* output(size_t slot) const;
};

/// Every version of every operator, sorted by operator and then by version.
std::span<const Schema> all_schemas();
/// The version in force at `opset` of the operator's own domain, or null.
const Schema* find_schema(OpId op, int opset);
/// The newest version, which defines the canonical form. Null for a custom operator.
const Schema* newest_schema(OpId op);

inline constexpr int oldest_opset = 7;
int newest_opset();
/// The oldest IR version that can hold this opset of the default domain.
int64_t ir_version_for(int opset);

}  // namespace onnxfit
