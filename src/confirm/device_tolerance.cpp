#include "confirm/device_tolerance.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "ops/traits.hpp"

namespace onnxfit::confirm {
namespace {

bool quantizes(const Node& node) {
  const bool gives_codes = node.output() && is_integer(node.output()->dtype());
  return has(node, Trait::quantize) || float_op_of(node.op) || (has(node, Trait::dynamic_quantize) && gives_codes);
}

/// A model of 16 bits has a few quantizers of 8, for the operands of its matrix products.
bool is_mostly_8_bit(const FileModel& model) {
  int balance = 0;
  for (const Node* node : model.graph->all_nodes()) {
    if (!quantizes(*node) || !node->output()) continue;
    const DType type = (has(node, Trait::quantize) && node->input(2) ? node->input(2) : node->output())->dtype();
    balance += type == DType::int16 || type == DType::uint16 ? -1 : 1;
  }
  return balance > 0;
}

/// A shape in which `compare` judges no short channel alone. A device's rounding can be all of one logit near zero.
Ints without_short_channels(Ints dims) {
  constexpr int64_t least = 16;
  const int64_t size = element_count(dims);
  if (dims.size() < 3 || size / dims.back() < least) dims.resize(std::max<size_t>(dims.size() + 1, 3), 1);
  if (size / dims[1] < least) dims[0] *= std::exchange(dims[1], 1);
  return dims;
}

}  // namespace

double device_tolerance(const DeviceRuntime& runtime, const FileModel& model) {
  return is_mostly_8_bit(model) ? std::max(runtime.tolerance, runtime.quantized_tolerance) : runtime.tolerance;
}

bool is_quantized(const Value& value) {
  if (!is_integer(value.dtype()) || bit_width(value.dtype()) > 16 || !value.producer()) return false;
  const Node& node = *value.producer();
  if (quantizes(node)) return true;
  return (is_data_movement(node) || has_all(node, Trait::pool | Trait::extremum)) &&
         is_quantized(*node.inputs().front());
}

Difference compare_device_result(const Tensor& expected, const Tensor& actual, Tolerance tolerance, bool quantized) {
  tolerance.flips = tolerance.relative;
  if (!is_arithmetic(expected.dtype()) || expected.dims() != actual.dims() || expected.size() == 0) {
    return compare(expected, actual, tolerance);
  }
  const Ints dims = without_short_channels(expected.dims());
  if (!quantized) return compare(expected.reshaped(dims), actual.reshaped(dims), tolerance);
  // The zero point is no part of the signal.
  const std::vector<double> wanted = expected.doubles();
  const double mean = std::reduce(wanted.begin(), wanted.end()) / static_cast<double>(wanted.size());
  const auto centred = [&](std::vector<double> numbers) {
    for (double& number : numbers) number -= mean;
    return Tensor::from_doubles(DType::float64, dims, numbers);
  };
  tolerance.absolute = 1;
  return compare(centred(wanted), centred(actual.doubles()), tolerance);
}

}  // namespace onnxfit::confirm
