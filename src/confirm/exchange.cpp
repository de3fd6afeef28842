#include "confirm/exchange.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "confirm/device_tolerance.hpp"
#include "runtime/isolated_session.hpp"
#include "verify/test_data.hpp"

namespace onnxfit::confirm {
namespace {

using namespace verification;

/// Another runtime's kernels and approximations stray further than a rewrite does.
constexpr double usual_tolerance = 1e-3;

bool suits(const Tensor& data, const Value& input) {
  if (data.dtype() != input.dtype()) return false;
  const auto fits = [](const Dim& size, int64_t given) { return !size.is_static() || size.value() == given; };
  return !input.type.shape || std::ranges::equal(*input.type.shape, data.dims(), fits);
}

/// Runtimes add or drop sizes of 1, and many hold every type as a float. So only the numbers count.
Difference compare_numbers(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance) {
  if (expected.size() != actual.size() || !is_arithmetic(expected.dtype()) || !is_arithmetic(actual.dtype())) {
    return compare(expected, actual, tolerance);
  }
  if (expected.dtype() == actual.dtype()) return compare(expected, actual.reshaped(expected.dims()), tolerance);
  const auto widened = [&](const Tensor& tensor) {
    return Tensor::from_doubles(DType::float64, expected.dims(), tensor.doubles());
  };
  return compare(widened(expected), widened(actual), is_float(expected.dtype()) ? tolerance : Tolerance{1e-7});
}

/// A vendor's simulator may give floats for integers, and four dimensions for any number.
Tensor with_type_of(const Tensor& expected, const Tensor& actual) {
  if (expected.size() != actual.size() || !is_arithmetic(expected.dtype()) || !is_arithmetic(actual.dtype()))
    return actual;
  if (expected.dtype() == actual.dtype()) return actual.reshaped(expected.dims());
  return Tensor::from_doubles(expected.dtype(), expected.dims(), actual.doubles());
}

}  // namespace

Exchange::Exchange(const FileModel& written, const NamedTensors& given)
    : model_(&written), reference_(Reference::of(written).value_or(Reference())) {
  const Graph& graph = *written.graph;
  for (const Value* input : graph.inputs()) {
    const auto data = given.find(input->name);
    if (data != given.end() && suits(data->second, *input)) inputs_.insert(*data);
  }
  try {
    const std::vector<InputShapes> shapes = candidate_shapes(graph, graph, inputs_, SizeKind::usual);
    if (!shapes.empty()) inputs_ = make_sample(graph, reference_, shapes.front(), inputs_, {.seed = 1});
  } catch (const Unsupported&) {
    // The command may still get as far as loading the model.
    inputs_.clear();
  }
  std::erase_if(inputs_, [](const auto& entry) {
    const DType type = entry.second.dtype();
    return type == DType::bfloat16 || !(is_arithmetic(type) || type == DType::string);
  });
}

void Exchange::write_inputs(const std::string& path) const { write_npz(inputs_, path); }

std::optional<std::string> Exchange::difference(const NamedTensors& outputs, std::optional<double> tolerance,
                                                const std::optional<DeviceRuntime>& runtime) const {
  NamedTensors expected;
  try {
    expected = IsolatedSession(*model_).run(inputs_);
  } catch (const Error&) {
    return std::nullopt;
  }
  const double least = runtime ? device_tolerance(*runtime, *model_) : usual_tolerance;
  bool compared = false;
  const std::vector<Value*>& wanted = model_->graph->outputs();
  for (size_t i = 0; i < wanted.size(); ++i) {
    const std::string& name = wanted[i]->name;
    ValueProperties properties = reference_.properties(name);
    if (properties.random || !wanted[i]->type.opaque.empty()) continue;
    auto actual = outputs.find(name);
    if (actual == outputs.end()) actual = outputs.find(fmt::format("arr_{}", i));
    if (actual == outputs.end()) return fmt::format("output {} is missing", in_quotes(name));

    properties.tolerance.relative = tolerance.value_or(std::max(properties.tolerance.relative, least));
    const Tensor& want = expected.at(name);
    const Difference found = runtime ? compare_device_result(want, with_type_of(want, actual->second),
                                                             properties.tolerance, is_quantized(*wanted[i]))
                                     : compare_numbers(want, actual->second, properties.tolerance);
    if (!found.matches) return fmt::format("output {} {}", in_quotes(name), found.text);
    compared = true;
  }
  return compared ? std::optional<std::string>("") : std::nullopt;
}

}  // namespace onnxfit::confirm
