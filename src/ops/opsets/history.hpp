#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/node.hpp"

// How an operator changed between opsets, beyond what the schemas say.
namespace onnxfit {

/// The first opset that allows negative axes and indices.
inline constexpr int counts_from_the_end = 11;

/// An attribute that a later opset turned into an input.
struct MovedAttribute {
  enum class Kind : uint8_t { int_list, int_as_list, int_scalar, float_list, like_data, float_scalar };

  std::string_view name;
  size_t slot = 0;
  /// The first opset in which it is an input.
  int since = 0;
  Kind kind = Kind::int_list;
};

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

/// Edits a node's spelling at an opset step by step, and keeps the first fault.
struct Speller {
  const Node& node;
  int opset;
  Spelling out;

  void needs(int since, std::string_view what);
  Spelling::Operand& input(size_t slot);
  /// Adds `size` to the negative elements of a constant operand.
  void make_positive(size_t slot, std::optional<int64_t> size);
};

struct History {
  std::array<MovedAttribute, 3> moved{};
  /// Import: restates a node written at `opset`, after `moved`. It calls `defer` if `finish` must follow.
  void (*upgrade)(Node&, int opset) = nullptr;
  /// Import: the part of that which needs inferred types.
  void (*finish)(Node&) = nullptr;
  /// Export: restates a canonical node, before `moved`.
  void (*restate)(Speller&) = nullptr;
  /// The first opset that needs no restating.
  int restate_before = std::numeric_limits<int>::max();
  /// The operator that this one took over from, and in which opset.
  OpId predecessor;
  int succeeded_in = 0;
  /// For a deprecated operator: the one that import turns it into.
  OpId successor;
  /// The attributes of opsets past `newest_opset()`, with the values at which they change nothing.
  Attributes (*newer_attributes)() = nullptr;
  /// What else a node of such an opset does that is new; empty if nothing.
  std::string_view (*newer_meaning)(const Node&, int opset) = nullptr;
};

// For `History::upgrade` and `History::finish`.
void defer(Node& node);
void move_attributes(Node& node, int opset);
Value& add_constant(const Node& node, std::string_view role, Tensor elements);
Node& add_before(Node& node, OpId op, std::vector<Value*> inputs);
void replace_with_constant(Node& node, Tensor elements);

}  // namespace onnxfit
