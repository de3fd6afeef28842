#include "target/datum.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/text.hpp"

namespace onnxfit::language {
namespace {

using Kind = Datum::Kind;

bool is_fraction(double number) { return std::isfinite(number) && number != std::floor(number); }

bool same_number(double a, double b) {
  return a == b || (is_fraction(a) && is_fraction(b) && static_cast<float>(a) == static_cast<float>(b));
}

bool is_numeric(const Datum& datum) { return datum.kind == Kind::number || datum.kind == Kind::dynamic_size; }

Truth equal_lists(const std::vector<Datum>& a, const std::vector<Datum>& b) {
  Truth result = a.size() == b.size();
  for (size_t i = 0; i < a.size() && result != false; ++i) result = both(result, equal(a[i], b[i]));
  return result;
}

/// A dynamic size is some positive integer.
Truth equal_sizes(const Datum& dynamic, const Datum& other) {
  if (other.kind == Kind::number) return other.number < 1 ? Truth(false) : std::nullopt;
  if (*dynamic.size == *other.size) return true;
  return provably_different(*dynamic.size, *other.size) ? Truth(false) : std::nullopt;
}

std::string number_text(double number) {
  const bool is_float32 = is_fraction(number) && static_cast<double>(static_cast<float>(number)) == number;
  return is_float32 ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
}

std::string items_text(const std::vector<Datum>& items) {
  constexpr size_t most = 10;
  Strings parts;
  for (size_t i = 0; i < items.size() && i < most; ++i) parts.push_back(datum_text(items[i]));
  if (items.size() > most) parts.emplace_back("...");
  return "[" + join(parts, ",") + "]";
}

}  // namespace

Datum from_truth(Truth truth) { return truth ? Datum{.kind = Kind::truth, .number = *truth ? 1.0 : 0.0} : Datum{}; }

Datum from_size(const Dim& size) {
  return size.is_static() ? from_number(size.value()) : Datum{.kind = Kind::dynamic_size, .size = &size};
}

Datum from_text(std::string_view text) { return {.kind = Kind::text, .text = text}; }
Datum from_list(std::vector<Datum> items) { return {.kind = Kind::list, .items = std::move(items)}; }
Datum from_tensor(const Value* value) { return value ? Datum{.kind = Kind::tensor, .tensor = value} : none(); }
Datum from_node(const Node* node) { return node ? Datum{.kind = Kind::node, .node = node} : none(); }

Truth both(Truth a, Truth b) {
  if (a == false || b == false) return false;
  return a && b ? Truth(true) : std::nullopt;
}

Truth either(Truth a, Truth b) { return negated(both(negated(a), negated(b))); }
Truth negated(Truth truth) { return truth ? Truth(!*truth) : std::nullopt; }

Truth equal(const Datum& a, const Datum& b) {
  if (a.kind == Kind::unknown || b.kind == Kind::unknown) return std::nullopt;
  if (a.kind == Kind::dynamic_size && is_numeric(b)) return equal_sizes(a, b);
  if (b.kind == Kind::dynamic_size && is_numeric(a)) return equal_sizes(b, a);
  if (a.kind != b.kind) return false;
  if (a.kind == Kind::list) return equal_lists(a.items, b.items);
  return same_number(a.number, b.number) && a.text == b.text && a.tensor == b.tensor && a.node == b.node;
}

Truth less(const Datum& a, const Datum& b) {
  if (a.kind == Kind::none || b.kind == Kind::none) return false;
  if (a.kind == Kind::number && b.kind == Kind::number) return a.number < b.number && !same_number(a.number, b.number);
  if (a.kind == Kind::number && b.kind == Kind::dynamic_size && a.number < 1) return true;
  if (a.kind == Kind::dynamic_size && b.kind == Kind::number && b.number <= 1) return false;
  return std::nullopt;
}

std::string datum_text(const Datum& datum) {
  switch (datum.kind) {
    case Kind::unknown:
      return "unknown";
    case Kind::none:
      return "none";
    case Kind::truth:
      return datum.number != 0 ? "true" : "false";
    case Kind::number:
      return number_text(datum.number);
    case Kind::dynamic_size:
      return printable(datum.size->text());
    case Kind::text:
      return printable(datum.text);
    case Kind::list:
      return items_text(datum.items);
    case Kind::tensor:
      return printable(datum.tensor->type.text());
    case Kind::node:
      return printable(datum.node->op.name());
  }
  return {};
}

}  // namespace onnxfit::language
