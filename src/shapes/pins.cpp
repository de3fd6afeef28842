#include "shapes/pins.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "shapes/operands.hpp"

namespace onnxfit {
namespace {

using Sizes = std::map<std::string, int64_t>;

constexpr int64_t largest_pinned_value = int64_t{1} << 24U;

Value& find_input(const Graph& graph, const std::string& name) {
  Strings names;
  for (Value* input : graph.inputs()) {
    if (input->name == name || (name.empty() && graph.inputs().size() == 1)) return *input;
    names.push_back(input->name);
  }
  if (name.empty()) fail("say which input is meant, as in NAME=...: the model has {}", quoted_list(names, 8));
  fail("the model has no input {}: it has {}{}", in_quotes(name), names.empty() ? "none" : quoted_list(names, 8),
       did_you_mean(name, names));
}

Strings size_names(const Graph& graph) {
  Strings names;
  for (const Value* input : graph.inputs()) {
    for (const Dim& size : input->type.shape.value_or(Shape())) {
      if (size.name() && std::ranges::find(names, *size.name()) == names.end()) names.push_back(*size.name());
    }
  }
  return names;
}

void substitute(Value& value, const Sizes& sizes) {
  if (!value.type.shape) return;
  for (Dim& size : *value.type.shape) {
    const auto found = size.name() ? sizes.find(*size.name()) : sizes.end();
    if (found != sizes.end()) size = found->second;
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

Tensor pinned_elements(const Value& input, std::vector<double> values) {
  const DType dtype = input.dtype();
  if (!is_arithmetic(dtype))
    fail("the input {} is {}, which --value cannot give", in_quotes(input.name), input.type.text());
  for (const double value : values) {
    if (!is_float(dtype) &&
        !(value == std::floor(value) && value >= lowest_value(dtype) && value <= highest_value(dtype))) {
      fail("the input {} is {}, which cannot hold {}", in_quotes(input.name), dtype_name(dtype), value);
    }
  }
  std::optional<Ints> dims = input.dims();
  if (!dims && input.rank().value_or(1) == 1)
    dims = !input.rank() && values.size() == 1 ? Ints() : Ints{std::ssize(values)};
  if (!dims) fail("the input {} is {}: pin its shape as well as its value", in_quotes(input.name), input.type.text());
  const int64_t count = element_count(*dims);
  if (count > largest_pinned_value)
    fail("the input {} is too large to pin: {}", in_quotes(input.name), input.type.text());
  if (values.size() == 1) values.assign(count, double{values[0]});
  if (std::ssize(values) != count) {
    fail("the input {} is {}, but is given {}", in_quotes(input.name), input.type.text(),
         count_of(values.size(), "value"));
  }
  return Tensor::from_doubles(dtype, *dims, values);
}

}  // namespace

bool names_one_size(const std::string& name) {
  const std::string text = lower_case(name);
  return text.find_first_not_of("?-1* ") != std::string::npos && text != "none" && text != "unk" && text != "unknown" &&
         text != "dynamic";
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
  for (const auto& [name, dims] : pins.shapes) pin_shape(find_input(graph, name), dims, implied);
  for (const auto& [name, size] : pins.dims) {
    if (implied[name] != size) fail("the dimension {} is {}, but a shape gives it another size", in_quotes(name), size);
  }
  std::erase_if(implied, [](const auto& entry) { return entry.second < 0; });
  for (Value* input : graph.inputs()) substitute(*input, implied);

  for (const auto& [name, values] : pins.values) {
    Value& input = find_input(graph, name);
    graph.bind_input(input, pinned_elements(input, values));
  }
}

}  // namespace onnxfit
