#include "ir/attribute.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.hpp"

namespace onnxfit {
namespace {

/// Text that is equal only for equal values of one kind.
template <typename Number>
std::string bytes_of(std::span<const Number> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

std::string exact_bytes(const AttributeValue& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return bytes_of<int64_t>({number, 1});
  if (const auto* number = std::get_if<float>(&value)) return bytes_of<float>({number, 1});
  if (const auto* list = std::get_if<Ints>(&value)) return bytes_of<int64_t>(*list);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return tensor->key();
  if (const auto* opaque = std::get_if<OpaqueAttribute>(&value)) return opaque->fields;
  return attribute_text(value);
}

}  // namespace

Attribute::Attribute(std::string key, AttributeValue content) : name(std::move(key)), value(std::move(content)) {}
Attribute::Attribute(std::string key, double number) : name(std::move(key)), value(static_cast<float>(number)) {}
Attribute::Attribute(std::string key, const char* text) : name(std::move(key)), value(std::string(text)) {}
Attribute::Attribute(std::string key, DType type) : name(std::move(key)), value(static_cast<int64_t>(type)) {}

Attributes::Attributes() = default;
Attributes::Attributes(std::initializer_list<Attribute> items) : items_(items) {}
Attributes::Attributes(const Attributes& other) = default;
Attributes::Attributes(Attributes&& other) noexcept = default;
Attributes& Attributes::operator=(const Attributes& other) = default;
Attributes& Attributes::operator=(Attributes&& other) noexcept = default;
Attributes::~Attributes() = default;

const AttributeValue* Attributes::find(std::string_view name) const {
  const auto found = std::ranges::find(items_, name, &Attribute::name);
  return found == items_.end() ? nullptr : &found->value;
}

void Attributes::set(Attribute attribute) {
  const auto found = std::ranges::find(items_, attribute.name, &Attribute::name);
  if (found == items_.end()) {
    items_.push_back(std::move(attribute));
  } else {
    *found = std::move(attribute);
  }
}

void Attributes::erase(std::string_view name) {
  std::erase_if(items_, [&](const Attribute& item) { return item.name == name; });
}

std::string Attributes::key() const {
  std::vector<const Attribute*> sorted;
  sorted.reserve(items_.size());
  for (const Attribute& item : items_) sorted.push_back(&item);
  std::ranges::sort(sorted, {}, &Attribute::name);
  std::string key;
  for (const Attribute* item : sorted) {
    const std::string bytes = exact_bytes(item->value);
    key.append(item->name).append({'=', static_cast<char>('a' + item->value.index())});
    key.append(std::to_string(bytes.size())).append(":").append(bytes);
  }
  return key;
}

std::string attribute_text(const AttributeValue& value) {
  struct Printer {
    std::string operator()(int64_t number) const { return std::to_string(number); }
    std::string operator()(float number) const { return fmt::to_string(number); }
    std::string operator()(const std::string& text) const { return fmt::format("{:?}", text); }
    std::string operator()(const Ints& list) const { return list_text(list); }
    std::string operator()(const Floats& list) const { return fmt::format("[{}]", fmt::join(list, ",")); }
    std::string operator()(const Strings& list) const { return fmt::format("[{:?}]", fmt::join(list, ",")); }
    std::string operator()(const Tensor& t) const { return std::string(dtype_name(t.dtype())) + list_text(t.dims()); }
    std::string operator()(const OpaqueAttribute& /*opaque*/) const { return "..."; }
    std::string operator()(const AttributeReference& reference) const { return "@" + printable(reference.name); }
  };
  return std::visit(Printer{}, value);
}

}  // namespace onnxfit
