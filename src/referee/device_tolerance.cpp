#include "referee/device_tolerance.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace onnxfit::referee {
namespace {

bool quantizes(const Node& node) {
  return node.op.ends_with("QuantizeLinear") || node.op.find("QLinear") != std::string::npos;
}

/// A model of 16 bits has a few quantizers of 8, for the operands of its matrix products.
bool is_mostly_8_bit(const Model& model) {
  int balance = 0;
  for (const Node* node : model.graph->all_nodes()) {
    if (!quantizes(*node) || !node->output()) continue;
    const bool has_zero_point = node->op.ends_with("QuantizeLinear") && node->inputs().size() > 2 && node->inputs()[2];
    const DType type = has_zero_point ? node->inputs()[2]->dtype() : node->output()->dtype();
    balance += type == DType::int16 || type == DType::uint16 ? -1 : 1;
  }
  return balance > 0;
}

}  // namespace

double device_tolerance(const DeviceRuntime& runtime, const Model& model) {
  return is_mostly_8_bit(model) ? std::max(runtime.tolerance, runtime.quantized_tolerance) : runtime.tolerance;
}

bool is_quantized(const Value& value) {
  if (!is_integer(value.dtype()) || bit_width(value.dtype()) > 16 || !value.producer()) return false;
  const Node& node = *value.producer();
  if (quantizes(node)) return true;
  return node.is_any("Identity Reshape Transpose Flatten Squeeze Unsqueeze Concat Slice Split MaxPool") &&
         is_quantized(*node.inputs().front());
}

verification::Difference compare_device_result(const Tensor& expected, const Tensor& actual,
                                               verification::Tolerance tolerance, bool quantized) {
  tolerance.flips = tolerance.relative;
  if (!quantized || expected.dims() != actual.dims() || expected.size() == 0) {
    return verification::compare(expected, actual, tolerance);
  }
  // The zero point is no part of the signal.
  const std::vector<double> wanted = expected.doubles();
  const double mean = std::reduce(wanted.begin(), wanted.end()) / static_cast<double>(wanted.size());
  const auto centred = [&](std::vector<double> numbers) {
    for (double& number : numbers) number -= mean;
    return Tensor::from_doubles(DType::float64, expected.dims(), numbers);
  };
  tolerance.absolute = 1;
  return verification::compare(centred(wanted), centred(actual.doubles()), tolerance);
}

}  // namespace onnxfit::referee
