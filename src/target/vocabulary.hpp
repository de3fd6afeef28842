#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ops/traits.hpp"
#include "target/datum.hpp"

// The built-in names of the profile language. docs/profiles.md lists them all.
namespace onnxfit::language {

/// The static type of an expression.
struct Sort {
  enum class Base : uint8_t { any, truth, number, text, dtype, op, tensor, node };

  Base base = Base::any;
  /// 1 for a list, 2 for a list of lists.
  int depth = 0;

  bool operator==(const Sort&) const = default;
};
using Base = Sort::Base;
inline constexpr Sort anything{}, truth{Base::truth}, number{Base::number}, tensor{Base::tensor};
inline constexpr Sort any_list{Base::any, 1}, truths{Base::truth, 1}, numbers{Base::number, 1},
    tensors{Base::tensor, 1};

/// Those that are listed, or have a trait.
struct Operators {
  consteval Operators(const char* names) : listed(names) {}  // NOLINT(google-explicit-constructor)
  constexpr Operators(Trait any) : traits(any) {}            // NOLINT(google-explicit-constructor)
  [[nodiscard]] bool contains(OpId op) const { return listed.contains(op) || has(op, traits); }

  OpSet listed;
  Trait traits = Trait::none;
};

/// A fact about a node, such as `kernel`. It hides an attribute of the same name.
struct NodeTerm {
  std::string_view name;
  Sort sort;
  Operators ops;
  Datum (*read)(const Node& node, int opset);
};

/// A fact about a tensor, such as `.rank`.
struct TensorTerm {
  std::string_view name;
  Sort sort;
  Datum (*read)(const Value& value);
};

/// Each takes one argument.
struct Function {
  std::string_view name;
  Sort argument;
  Sort result;
  Datum (*apply)(const Datum& argument);
};

std::span<const NodeTerm> node_terms();
std::span<const TensorTerm> tensor_terms();
std::span<const Function> functions();

/// The attribute, its default, or `none()`.
Datum read_attribute(const Node& node, std::string_view name);

}  // namespace onnxfit::language
