#include "ops/pins.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ops/operands.hpp"
#include "ops/size_expression.hpp"

namespace onnxfit {
namespace {

using Sizes = std::map<std::string, int64_t>;

constexpr int64_t largest_pinned_value = int64_t{1} << 24U;

/// An input with a default value takes its shape from that, so only its value can be pinned.
std::vector<Value*> required_inputs(const Graph& graph) {
  std::vector<Value*> inputs = graph.inputs();
  std::erase_if(inputs, [](const Value* input) { return input->listed_as_input; });
  return inputs;
}

Value* input_with_default(const Graph& graph, const std::string& name) {
  for (const std::vector<Value*>& values : {graph.inputs(), graph.constants()}) {
    for (Value* value : values) {
      if (value->listed_as_input && value->name == name) return value;
    }
  }
  return nullptr;
}

Value& find_input(const Graph& graph, const std::string& name) {
  const std::vector<Value*> inputs = required_inputs(graph);
  Strings names;
  for (Value* input : inputs) {
    if (input->name == name || (name.empty() && inputs.size() == 1)) return *input;
    names.push_back(input->name);
  }
  if (input_with_default(graph, name)) {
    fail("the input {} has a default value, so its shape cannot be pinned; --value makes it a constant",
         in_quotes(name));
  }
  if (name.empty()) fail("say which input is meant, as in NAME=...: the model has {}", quoted_list(names, 8));
  fail("the model has no input {}: it has {}{}", in_quotes(name), names.empty() ? "none" : quoted_list(names, 8),
       did_you_mean(name, names));
}

/// A `*` stands for any text.
bool matches(std::string_view pattern, std::string_view name) {
  const size_t first = pattern.find('*');
  if (first == std::string_view::npos || !name.starts_with(pattern.substr(0, first))) return pattern == name;
  name.remove_prefix(first);
  pattern.remove_prefix(first + 1);
  for (size_t star = pattern.find('*'); star != std::string_view::npos; star = pattern.find('*')) {
    const size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
  }
  return name.ends_with(pattern);
}

/// By whole names. An input's own name goes before a wildcard, and one that matches nothing stays for the error.
std::map<std::string, Ints> expand_wildcards(const Graph& graph, const std::map<std::string, Ints>& shapes) {
  std::map<std::string, Ints> expanded = shapes;
  const std::vector<Value*> inputs = required_inputs(graph);
  for (const auto& [pattern, dims] : shapes) {
    if (pattern.find('*') == std::string::npos || std::ranges::count(inputs, pattern, &Value::name) > 0) continue;
    for (const Value* input : inputs) {
      if (!matches(pattern, input->name)) continue;
      expanded.erase(pattern);
      if (!shapes.contains(input->name) && expanded.emplace(input->name, dims).first->second != dims) {
        fail("the input {} is given both {} and {}", in_quotes(input->name), list_text(expanded[input->name]),
             list_text(dims));
      }
    }
  }
  return expanded;
}

Strings size_names(const Graph& graph) {
  Strings names;
  for (const Value* input : required_inputs(graph)) {
    for (const Dim& size : input->type.shape.value_or(Shape())) {
      if (size.name() && std::ranges::find(names, *size.name()) == names.end()) names.push_back(*size.name());
    }
  }
  return names;
}

void substitute(Value& value, const Sizes& sizes) {
  if (!value.type.shape) return;
  for (Dim& size : *value.type.shape) {
    if (const std::optional<int64_t> number = size.name() ? evaluate_size(*size.name(), sizes) : std::nullopt)
      size = *number;
  }
}

/// Records the named sizes that the shape settles; -1 marks a name that was given two sizes.
void pin_shape(Value& input, const Ints& dims, Sizes& implied) {
  if (!input.type.opaque.empty()) fail("the input {} is not a tensor, so it has no shape", in_quotes(input.name));
  Shape shape = input.type.shape.value_or(unknown_shape(dims.size()));
  if (shape.size() != dims.size()) {
    fail("the input {} is {}, of rank {}, but the shape {} has rank {}", in_quotes(input.name), shape_text(shape),
         shape.size(), list_text(dims), dims.size());
  }
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == -1) continue;
    if (dims[axis] < 0) fail("the shape {} for {} has a negative size", list_text(dims), in_quotes(input.name));
    if (shape[axis].is_static() && shape[axis] != dims[axis]) {
      fail("the input {} is {}, so axis {} cannot be {}: export the model with that size, or with a dynamic one",
           in_quotes(input.name), shape_text(*input.type.shape), axis, dims[axis]);
    }
    if (const std::optional<std::string> name = shape[axis].name(); name && names_one_size(*name)) {
      const auto [entry, is_new] = implied.emplace(*name, dims[axis]);
      if (!is_new && entry->second != dims[axis]) entry->second = -1;
    }
    shape[axis] = dims[axis];
  }
  if (const std::optional<Ints> all = static_dims(shape)) byte_size(input.dtype(), *all);
  input.type.shape = std::move(shape);
}

/// A float type may round a number, but not to zero or infinity.
bool can_hold(DType dtype, const PinnedNumber& number) {
  if (is_float(dtype)) {
    const double held = Tensor::scalar(dtype, static_cast<double>(number)).doubles().front();
    return std::isinf(held) == std::isinf(number.real) && (held == 0) == (number.real == 0);
  }
  if (dtype == DType::boolean) return number == 0 || number == 1;
  if (!number.bits || (is_unsigned(dtype) && number.real < 0)) return false;
  const uint64_t magnitude = number.real < 0 ? ~*number.bits : *number.bits;
  return static_cast<int>(std::bit_width(magnitude)) <= bit_width(dtype) - (is_unsigned(dtype) ? 0 : 1);
}

Tensor tensor_of(DType dtype, const Ints& dims, const PinnedNumbers& numbers) {
  if (is_float(dtype)) return Tensor::from_doubles(dtype, dims, std::vector<double>(numbers.begin(), numbers.end()));
  Ints bits;
  for (const PinnedNumber& number : numbers) bits.push_back(static_cast<int64_t>(*number.bits));
  return Tensor::from_ints(dtype, dims, bits);
}

Tensor pinned_elements(const Value& input, PinnedNumbers values) {
  const DType dtype = input.dtype();
  if (!is_arithmetic(dtype))
    fail("the input {} is {}, which --value cannot give", in_quotes(input.name), input.type.text());
  for (const PinnedNumber value : values) {
    if (can_hold(dtype, value)) continue;
    fail("the input {} is {}, which cannot hold {}", in_quotes(input.name), dtype_name(dtype), pinned_text(value));
  }
  std::optional<Ints> dims = input.dims();
  if (!dims && input.rank().value_or(1) == 1)
    dims = !input.rank() && values.size() == 1 ? Ints() : Ints{std::ssize(values)};
  if (!dims) fail("the input {} is {}: pin its shape as well as its value", in_quotes(input.name), input.type.text());
  const int64_t count = element_count(*dims);
  if (count > largest_pinned_value)
    fail("the input {} is too large to pin: {}", in_quotes(input.name), input.type.text());
  if (values.size() == 1) values.assign(count, PinnedNumber{values[0]});
  if (std::ssize(values) != count) {
    fail("the input {} is {}, but is given {}", in_quotes(input.name), input.type.text(),
         count_of(values.size(), "value"));
  }
  return tensor_of(dtype, *dims, values);
}

}  // namespace

bool names_one_size(const std::string& name) {
  const std::string text = lower_case(name);
  return text.find_first_not_of("?-1* ") != std::string::npos && text != "none" && text != "unk" && text != "unknown" &&
         text != "dynamic";
}

PinnedNumber::PinnedNumber(double number) : real(number) {
  if (number != std::floor(number) || std::abs(number) >= 0x1p64) return;
  const auto magnitude = static_cast<uint64_t>(std::abs(number));
  bits = number < 0 ? -magnitude : magnitude;
}

std::string pinned_text(PinnedNumber number) {
  if (!number.bits)
    return std::abs(number.real) == 0x1p64 ? fmt::format("{:.0f}", number.real) : fmt::to_string(number.real);
  return std::signbit(number.real) ? fmt::format("-{}", -*number.bits) : fmt::to_string(*number.bits);
}

PinnedNumbers pinned_numbers(const Tensor& tensor) {
  PinnedNumbers numbers;
  if (is_float(tensor.dtype())) {
    std::ranges::copy(tensor.doubles(), std::back_inserter(numbers));
    return numbers;
  }
  for (const int64_t bits : tensor.ints()) {
    numbers.push_back(is_unsigned(tensor.dtype()) ? static_cast<PinnedNumber>(static_cast<uint64_t>(bits))
                                                  : static_cast<PinnedNumber>(bits));
  }
  return numbers;
}

void pin(Model& model, const Pins& pins) {
  Graph& graph = *model.graph;
  const Strings names = pins.dims.empty() ? Strings() : size_names(graph);
  for (const auto& [name, size] : pins.dims) {
    if (std::ranges::find(names, name) == names.end()) {
      fail("no input has a dimension named {}: {}{}", in_quotes(name),
           names.empty() ? "none has a name" : "they are " + quoted_list(names, 8), did_you_mean(name, names));
    }
    if (size < 0) fail("the dimension {} cannot be {}", in_quotes(name), size);
  }

  Sizes implied = pins.dims;
  for (const auto& [name, dims] : expand_wildcards(graph, pins.shapes))
    pin_shape(find_input(graph, name), dims, implied);
  for (const auto& [name, size] : pins.dims) {
    if (implied[name] != size) fail("the dimension {} is {}, but a shape gives it another size", in_quotes(name), size);
  }
  std::erase_if(implied, [](const auto& entry) { return entry.second < 0; });
  for (Value* input : required_inputs(graph)) substitute(*input, implied);

  for (const auto& [name, values] : pins.values) {
    Value* optional = input_with_default(graph, name);
    Value& input = optional ? *optional : find_input(graph, name);
    graph.bind_input(input, pinned_elements(input, values));
    input.listed_as_input = false;
  }
}

}  // namespace onnxfit
