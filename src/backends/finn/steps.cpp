#include "backends/finn/steps.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "backends/finn/view.hpp"
#include "ops/geometry.hpp"

namespace onnxfit::finn {
namespace {

using enum Step::Kind;

bool is_sound(const Step& step) {
  if (step.kind == clip) return step.value < infinity && step.upper_bound > -infinity;
  return std::isfinite(step.value) && (step.kind != divide || step.value != 0);
}

/// A vector of one value per channel, shaped to broadcast along `axis`.
Tensor along_axis(const Tensor& vector, int64_t axis, int64_t rank) {
  if (vector.size() == 1) return vector.reshaped({});
  Ints dims(rank - normal_axis(axis, rank), 1);
  dims.front() = vector.size();
  return vector.reshaped(dims);
}

/// `x * gate(x)`.
Steps gated(Steps gate) { return {{.kind = product, .right = std::move(gate)}}; }

Steps gelu(bool uses_tanh) {
  const Step square{product};
  const Step cubic{.kind = sum, .right = {{.kind = product, .right = {square}}, {multiply, 0.044715}}};
  Steps gate = uses_tanh ? Steps{cubic, {multiply, std::sqrt(2 / std::numbers::pi)}, {tanh}}
                         : Steps{{divide, std::numbers::sqrt2}, {erf}};
  gate.insert(gate.end(), {{add, 1}, {multiply, 0.5}});
  return gated(std::move(gate));
}

/// The steps of a node whose other operands are constant, for one element `p` of those.
std::optional<Steps> steps_for(const Node& node, size_t slot, const Numbers& p) {
  const OpId op = node.op;
  if (op == "Add") return Steps{{add, p[0]}};
  if (op == "Sub") return slot == 0 ? Steps{{add, -p[0]}} : Steps{{multiply, -1}, {add, p[0]}};
  if (op == "Mul") return Steps{{multiply, p[0]}};
  if (op == "Max" && p.size() == 1) return Steps{{clip, p[0], infinity}};
  if (op == "Min" && p.size() == 1) return Steps{{clip, -infinity, p[0]}};
  if (slot != 0) return std::nullopt;
  if (op == "Div") return Steps{{divide, p[0]}};
  if (op == "Neg") return Steps{{multiply, -1}};
  if (op == "Relu") return Steps{{clip, 0, infinity}};
  if (op == "Clip") return Steps{{clip, node.input(1) ? p.front() : -infinity, node.input(2) ? p.back() : infinity}};
  if (op == "LeakyRelu") return Steps{{leak, node.float_attr("alpha")}};
  if (op == "PRelu") return Steps{{leak, p[0]}};
  if (op == "Sigmoid") return Steps{{sigmoid}};
  if (op == "Tanh") return Steps{{tanh}};
  if (op == "Erf") return Steps{{erf}};
  if (op == "Softplus") return Steps{{softplus}};
  if (op == "Abs") return Steps{{leak, -1}};
  if (op == "Pow" && p[0] == 2) return gated({});
  if (op == "Pow" && p[0] == 3) return gated(gated({}));
  if (op == "HardSwish") return gated({{multiply, 1.0F / 6}, {add, 0.5}, {clip, 0, 1}});
  if (op == "Swish") return gated({{multiply, node.float_attr("alpha")}, {sigmoid}});
  if (op == "Mish") return gated({{softplus}, {tanh}});
  if (op == "Gelu") return gelu(node.string_attr("approximate") == "tanh");
  if (op == "HardSigmoid") {
    return Steps{{multiply, node.float_attr("alpha")}, {add, node.float_attr("beta")}, {clip, 0, 1}};
  }
  if (op == "DequantizeLinear") return Steps{{add, -p[1]}, {multiply, p[0]}};
  if (op == "BatchNormalization" && node.int_attr("training_mode") == 0) {
    return Steps{{add, -p[2]}, {multiply, p[0] / std::sqrt(p[3] + node.float_attr("epsilon"))}, {add, p[1]}};
  }
  const bool widens = op == "Cast" && bit_width(node.output()->dtype()) >= 32;
  const bool infers = op == "Dropout" && (!node.input(2) || node.input(2)->scalar() == 0);
  return widens || infers ? std::optional(Steps{}) : std::nullopt;
}

std::optional<Parameters> parameters_beside(const Node& node, size_t slot) {
  if (node.op == "DequantizeLinear") return linear_parameters(node);
  std::vector<Tensor> operands;
  for (size_t other = 0; other < node.inputs().size(); ++other) {
    if (other == slot || !node.input(other)) continue;
    const Tensor* operand = node.constant_input(other);
    if (!operand || operand->size() == 0) return std::nullopt;
    operands.push_back(node.op == "BatchNormalization" ? along_axis(*operand, 1, *node.output()->rank()) : *operand);
  }
  return Parameters(operands);
}

}  // namespace

double evaluate_step(const Step& step, double x, bool as_float) {
  switch (step.kind) {
    case add:
      return x + step.value;
    case multiply:
      return step.value == 0 ? 0 : x * step.value;
    case divide:
      return x / step.value;
    case clip:
      return std::min(std::max(x, step.value), step.upper_bound);
    case leak:
      return x >= 0 ? x : evaluate_step({multiply, step.value}, x);
    case sigmoid:
      return 1 / (1 + std::exp(-x));
    case tanh:
      return std::tanh(x);
    case erf:
      return std::erf(x);
    case softplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case sum:
      return evaluate(step.left, x, as_float) + evaluate(step.right, x, as_float);
    case product:
      return evaluate(step.left, x, as_float) * evaluate(step.right, x, as_float);
  }
  return x;
}

double evaluate(const Steps& steps, double x, bool as_float) {
  if (as_float) x = static_cast<float>(x);
  for (const Step& step : steps) {
    x = evaluate_step(step, x, as_float);
    if (as_float) x = static_cast<float>(x);
  }
  return x;
}

bool is_monotone(const Steps& steps) {
  return std::ranges::none_of(steps, [](const Step& step) {
    return step.kind == sum || step.kind == product || (step.kind == leak && step.value < 0);
  });
}

double direction(const Steps& steps) {
  const auto turns = [](const Step& step) { return (step.kind == multiply || step.kind == divide) && step.value < 0; };
  return std::ranges::count_if(steps, turns) % 2 == 0 ? 1 : -1;
}

bool fold_affine(const Step& step, double& scale, double& bias) {
  if (step.kind != add && step.kind != multiply && step.kind != divide) return false;
  if (step.kind != add) scale = evaluate_step(step, scale);
  bias = evaluate_step(step, bias);
  return true;
}

Parameters::Parameters(const std::vector<Tensor>& operands) {
  Shape shape;
  for (const Tensor& operand : operands) shape = broadcast_shapes(shape, to_shape(operand.dims()));
  dims = *static_dims(shape);
  for (const Tensor& operand : operands) {
    const Numbers elements = operand.doubles();
    Numbers& spread = values.emplace_back();
    for (const int64_t index : broadcast_indices(operand.dims(), dims)) spread.push_back(elements[index]);
  }
}

std::optional<Parameters> linear_parameters(const Node& node) {
  const Tensor* scale = node.constant_input(1);
  const Tensor no_zero = Tensor::scalar(DType::float32, 0);
  const Tensor* zero = node.input(2) ? node.constant_input(2) : &no_zero;
  if (!scale || !zero || scale->size() == 0 || zero->size() == 0 || node.int_attr("block_size") != 0) {
    return std::nullopt;
  }
  if (zero != &no_zero && !code_range(zero->dtype())) return std::nullopt;
  const int64_t axis = node.int_attr("axis");
  const int64_t rank = *node.output()->rank();
  return Parameters({along_axis(*scale, axis, rank), along_axis(*zero, axis, rank)});
}

std::optional<Elementwise> elementwise_of(const Node& node) {
  constexpr OpSet known_ops =
      "Add Sub Mul Div Max Min Neg Relu Clip LeakyRelu PRelu Sigmoid Tanh HardSigmoid DequantizeLinear "
      "BatchNormalization Cast Dropout Erf Softplus Abs Pow HardSwish Swish Mish Gelu";
  if (!node.is_any(known_ops) || !node.output() || !is_float(node.output()->dtype())) return std::nullopt;
  const size_t slot = node.op != "DequantizeLinear" && node.constant_input(0) && node.input(1) ? 1 : 0;
  const std::optional<Ints> before = node.input(slot)->dims();
  const std::optional<Ints> after = node.output()->dims();
  if (!before || !after || element_count(*before) != element_count(*after) || node.is_output_used(1)) {
    return std::nullopt;
  }
  const std::optional<Parameters> parameters = parameters_beside(node, slot);
  if (!parameters || broadcast_shapes(to_shape(*after), to_shape(parameters->dims)) != to_shape(*after)) {
    return std::nullopt;
  }

  Elementwise result{slot, parameters->dims};
  Numbers element(parameters->values.size());
  for (size_t i = 0; i < parameters->size(); ++i) {
    for (size_t operand = 0; operand < element.size(); ++operand) element[operand] = parameters->values[operand][i];
    std::optional<Steps> steps = steps_for(node, slot, element);
    if (!steps || !std::ranges::all_of(*steps, is_sound)) return std::nullopt;
    result.steps.push_back(*std::move(steps));
  }
  return result;
}

}  // namespace onnxfit::finn
