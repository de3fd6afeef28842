#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ir/tensor.hpp"

namespace onnxfit {

using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

/// A kind that onnxfit only passes through: the fields of its AttributeProto, less the name.
struct OpaqueAttribute {
  std::string fields;
};

/// In a function's body: stands for the caller's attribute `name`.
struct AttributeReference {
  std::string name;
  int onnx_type = 0;
};

using AttributeValue =
    std::variant<int64_t, float, std::string, Ints, Floats, Strings, Tensor, OpaqueAttribute, AttributeReference>;

/// A named constant of a node. Graph-valued attributes are `Node::bodies()`.
struct Attribute {
  Attribute(std::string key, AttributeValue content);
  template <std::integral T>
  Attribute(std::string key, T number) : Attribute(std::move(key), AttributeValue(static_cast<int64_t>(number))) {}
  Attribute(std::string key, double number);
  Attribute(std::string key, const char* text);
  Attribute(std::string key, DType type);

  std::string name;
  AttributeValue value;
};

/// Attributes in the order of their file: `{{"axis", 1}, {"pads", Ints{1, 1}}}`.
class Attributes {
 public:
  Attributes();
  Attributes(std::initializer_list<Attribute> items);
  Attributes(const Attributes& other);
  Attributes(Attributes&& other) noexcept;
  Attributes& operator=(const Attributes& other);
  Attributes& operator=(Attributes&& other) noexcept;
  ~Attributes();

  [[nodiscard]] const AttributeValue* find(std::string_view name) const;
  /// Adds the attribute, or replaces the one of that name.
  void set(Attribute attribute);
  void erase(std::string_view name);

  [[nodiscard]] auto begin() const { return items_.begin(); }
  [[nodiscard]] auto end() const { return items_.end(); }
  [[nodiscard]] bool empty() const { return items_.empty(); }
  /// Equal keys mean equal attributes, in any order.
  [[nodiscard]] std::string key() const;

 private:
  std::vector<Attribute> items_;
};

/// For messages: 1, 0.5, "reflect", [1,1].
std::string attribute_text(const AttributeValue& value);

}  // namespace onnxfit
