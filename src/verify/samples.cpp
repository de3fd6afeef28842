#include "verify/samples.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/stacks.hpp"

namespace onnxfit {
namespace {

const Value* named(const std::vector<Value*>& values, const std::string& name) {
  const auto found = std::ranges::find(values, name, &Value::name);
  return found == values.end() ? nullptr : *found;
}

/// Null for an array that is merely in the same archive: a recorded output, or a pinned input.
const Value* input_for(const Graph& graph, const std::string& name) {
  if (name.empty() && graph.inputs().size() == 1) return graph.inputs().front();
  if (const Value* input = named(graph.inputs(), name)) return input;
  if (named(graph.outputs(), name) || named(graph.constants(), name)) return nullptr;
  Strings names;
  for (const Value* input : graph.inputs()) names.push_back(input->name);
  if (name.empty()) fail("say which input the sample is for; the model has {}", quoted_list(names));
  fail("there is a sample for {}, but the model has no such input; it has {}{}", in_quotes(name), quoted_list(names),
       did_you_mean(name, names));
}

Tensor converted(const Tensor& array, const Value& input) {
  const DType wanted = input.dtype();
  if (wanted == array.dtype() || wanted == DType::undefined) return array;
  if (is_arithmetic(wanted) && is_arithmetic(array.dtype())) {
    const std::vector<double> values = array.doubles();
    const auto fits = [&](double value) {
      const bool in_range = value >= lowest_value(wanted) && value <= highest_value(wanted);
      return is_float(wanted) ? in_range || !std::isfinite(value) : in_range && value == std::floor(value);
    };
    if (std::ranges::all_of(values, fits)) return Tensor::from_doubles(wanted, array.dims(), values);
  }
  fail("the sample for {} holds {} values that its type, {}, cannot", in_quotes(input.name), dtype_name(array.dtype()),
       dtype_name(wanted));
}

bool suits(const Ints& dims, const Shape& shape) {
  return std::ranges::equal(dims, shape,
                            [](int64_t size, const Dim& dim) { return !dim.is_static() || dim.value() == size; });
}

std::vector<Tensor> pieces(const Tensor& array, const Ints& dims, int64_t count) {
  std::vector<Tensor> result;
  const int64_t elements = element_count(dims);
  for (int64_t i = 0; i < count; ++i) {
    if (array.dtype() == DType::string) {
      const auto first = array.strings().begin() + (i * elements);
      result.push_back(Tensor::from_strings(dims, {first, first + elements}));
    } else {
      result.push_back(sample_of(array, dims, i));
    }
  }
  return result;
}

std::vector<Tensor> unstacked(const Tensor& array, const Value& input) {
  if (!input.type.shape || suits(array.dims(), *input.type.shape)) return {array};
  const Shape& shape = *input.type.shape;
  if (array.rank() > 0 && array.size() > 0) {
    const int64_t count = array.dims().front();
    Ints dims(array.dims().begin() + 1, array.dims().end());
    if (suits(dims, shape)) return pieces(array, dims, count);
    const int64_t batch = !shape.empty() && shape.front().is_static() ? shape.front().value() : 0;
    dims.insert(dims.begin(), batch);
    if (batch > 0 && count % batch == 0 && suits(dims, shape)) return pieces(array, dims, count / batch);
  }
  fail("the sample for {} has the shape {}, but the model needs {}", in_quotes(input.name), list_text(array.dims()),
       shape_text(shape));
}

}  // namespace

std::vector<NamedTensors> split_samples(const Graph& graph, const NamedTensors& arrays) {
  std::map<std::string, std::vector<Tensor>> stacks;
  size_t count = 0;
  for (const auto& [name, array] : arrays) {
    const Value* input = input_for(graph, name);
    if (!input) continue;
    const auto& stack = stacks[input->name] = unstacked(converted(array, *input), *input);
    count = std::max(count, stack.size());
  }
  std::vector<NamedTensors> samples(count);
  for (const auto& [name, stack] : stacks) {
    if (stack.size() != 1 && stack.size() != count) {
      fail("there are {} for {}, but {} for another input", count_of(stack.size(), "sample"), in_quotes(name), count);
    }
    for (size_t i = 0; i < count; ++i) samples[i].emplace(name, stack[i % stack.size()]);
  }
  return samples;
}

}  // namespace onnxfit
