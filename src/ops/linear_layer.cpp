#include "ops/linear_layer.hpp"

#include <algorithm>
#include <cmath>

#include "ops/geometry.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

constexpr OpSet layer_ops = "Conv ConvTranspose Gemm MatMul";

/// The Sigmoid or HardSigmoid that gives this operand of a Mul.
Node* gate_at(const Node& node, size_t slot) {
  Node* source = node.op == "Mul" ? node.input(slot)->producer() : nullptr;
  return source && source->is_any("Sigmoid HardSigmoid") ? source : nullptr;
}

}  // namespace

std::optional<LinearLayer> linear_layer_of(const Node& node) {
  const Tensor* weights = node.is_any(layer_ops) ? node.constant_input(1) : nullptr;
  if (!weights || weights->rank() < 2 || weights->size() == 0 || node.constant_input(0)) return std::nullopt;
  LinearLayer layer{.groups = node.int_attr("group", 1), .takes_bias = node.op != "MatMul"};
  if (has(node, Trait::convolution)) {
    layer.data_axis = 1 - weights->rank();
    layer.weight_axis = node.op == "Conv" ? 0 : 1;
    if (layer.weight_axis == 1 && layer.groups > 1) return std::nullopt;
  } else {
    layer.weight_axis = node.int_attr("transB", 0) != 0 ? 0 : 1;
    const bool scales = node.float_attr("alpha", 1) != 1 || node.float_attr("beta", 1) != 1;
    if (weights->rank() != 2 || node.int_attr("transA", 0) != 0 || scales) return std::nullopt;
  }
  layer.outputs = weights->dims()[layer.weight_axis];
  layer.inputs = weights->dims()[1 - layer.weight_axis];
  layer.taps = weights->size() / layer.outputs / layer.inputs;
  const Tensor* bias = node.constant_input(2);
  const bool per_output =
      bias && bias->rank() > 0 && bias->size() == layer.outputs && bias->dims().back() == layer.outputs;
  if (node.input(2) && !per_output) return std::nullopt;
  return layer;
}

std::set<OpId> linear_layer_ops() {
  const std::vector<OpId> ops = layer_ops.ops();
  return {ops.begin(), ops.end()};
}

bool has_bias_slot(const Node& node) {
  return node.is_any("Conv ConvTranspose Gemm GroupNormalization InstanceNormalization LayerNormalization");
}

bool ends_with_channel_factors(const Node& node, int64_t axis) {
  if (!node.is_any("LayerNormalization RMSNormalization") || axis != -1) return false;
  const std::optional<Shape>& shape = node.output()->type.shape;
  const auto is_per_channel = [&](const Tensor* tensor) {
    return tensor && tensor->rank() == 1 && shape && !shape->empty() && shape->back() == tensor->size();
  };
  return is_per_channel(node.constant_input(1)) && (!node.input(2) || is_per_channel(node.constant_input(2)));
}

std::vector<size_t> channel_scaled_inputs(const Node& node, int64_t axis) {
  if (node.is_any("Add Sub")) return {0, 1};
  if (node.is_any("Identity LeakyRelu PRelu Relu")) return {0};
  // The caller checks that the size stays.
  if (is_view(node) && axis == -1) return {0};
  if (gate_at(node, 1)) return {0};
  if (gate_at(node, 0)) return {1};
  if (!node.input(0) || node.input(0)->rank() != 1 - axis || node.output(1)) return {};
  if (node.is_any("AveragePool GlobalAveragePool GlobalMaxPool MaxPool")) return {0};
  if (node.op != "Resize" || node.string_attr("coordinate_transformation_mode") == "tf_crop_and_resize") return {};
  const std::optional<std::vector<double>> factors = resize_scales(node);
  return factors && (*factors)[1] == 1 ? std::vector<size_t>{0} : std::vector<size_t>();
}

std::optional<Range> clipping_bounds(const Node& node) {
  if (node.op == "Relu") return Range{.low = 0};
  if (node.op != "Clip") return std::nullopt;
  const std::optional<double> low = node.input(1) ? node.input(1)->scalar() : Range().low;
  const std::optional<double> high = node.input(2) ? node.input(2)->scalar() : Range().high;
  return low && high && *low < *high ? std::optional(Range{*low, *high}) : std::nullopt;
}

Range sensitive_range(const Use& use, double steps, double highest) {
  const Node& node = *use.node;
  if (Node* gate = use.slot < 2 ? gate_at(node, 1 - use.slot) : nullptr) {
    if (gate->input(0) != node.input(use.slot)) return {};
    // The factor x slows the decay.
    return {.low = sensitive_range({gate, 0}, steps * 16, highest).low};
  }
  if (use.slot != 0) return {};
  if (const std::optional<Range> bounds = clipping_bounds(node)) return *bounds;
  const double decay = std::log(8 * steps);
  if (node.op == "Sigmoid") return {std::min(highest, 0.0) - decay, decay};
  if (node.op == "Tanh") return {-decay / 2, decay / 2};
  if (node.op == "HardSwish") return {.low = -3};
  if (node.is_any("Gelu com.microsoft:Gelu")) return {.low = std::min(highest, 0.0) - std::sqrt(2 * decay)};
  if (node.op != "HardSigmoid" || !(node.float_attr("alpha") > 0)) return {};
  return {-node.float_attr("beta") / node.float_attr("alpha"),
          (1 - node.float_attr("beta")) / node.float_attr("alpha")};
}

}  // namespace onnxfit
