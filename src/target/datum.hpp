#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/node.hpp"

namespace onnxfit::language {

/// Yes, no, or nothing where the answer depends on what is known only at run time.
using Truth = std::optional<bool>;

/// What an expression evaluates to. It points into the graph and the expression, and outlives neither.
struct Datum {
  enum class Kind : uint8_t { unknown, none, truth, number, dynamic_size, text, list, tensor, node };

  Kind kind = Kind::unknown;
  /// Also a truth, as 0 or 1.
  double number = 0;
  std::string_view text;
  std::vector<Datum> items;
  const Dim* size = nullptr;
  const Value* tensor = nullptr;
  const Node* node = nullptr;

  [[nodiscard]] Truth truth() const { return kind == Kind::truth ? Truth(number != 0) : std::nullopt; }
};

inline Datum none() { return {.kind = Datum::Kind::none}; }
Datum from_truth(Truth truth);
template <typename Number>
Datum from_number(Number number) {
  return {.kind = Datum::Kind::number, .number = static_cast<double>(number)};
}
Datum from_size(const Dim& size);
Datum from_text(std::string_view text);
Datum from_list(std::vector<Datum> items);
/// These give `none()` for null.
Datum from_tensor(const Value* value);
Datum from_node(const Node* node);

template <typename Items, typename Convert>
Datum list_of(const Items& items, Convert convert) {
  Datum list = from_list({});
  list.items.reserve(items.size());
  for (const auto& item : items) list.items.push_back(convert(item));
  return list;
}

template <typename Number>
Datum from_numbers(const std::vector<Number>& numbers) {
  return list_of(numbers, from_number<Number>);
}

/// Kleene's logic: an unknown operand matters only if the other does not settle the answer.
Truth both(Truth a, Truth b);
Truth either(Truth a, Truth b);
Truth negated(Truth truth);

/// Fractions are equal if they are as float32, which is how ONNX stores attributes.
Truth equal(const Datum& a, const Datum& b);
/// False if either is `none()`.
Truth less(const Datum& a, const Datum& b);

/// For messages: 3, "nearest", [1,batch], unknown.
std::string datum_text(const Datum& datum);

}  // namespace onnxfit::language
