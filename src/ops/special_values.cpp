#include "ops/special_values.hpp"

#include <algorithm>
#include <cmath>

#include "ir/graph.hpp"
#include "ir/op_traits.hpp"
#include "ops/qonnx.hpp"
#include "ops/ranges.hpp"

namespace onnxfit {
namespace {

using enum Presence;

constexpr SpecialValues none{never, never};
/// What is assumed of weights, and of what a layer makes of model inputs.
constexpr SpecialValues ordinary{assumed_absent, assumed_absent};
/// Larger constants are weights, which stay on disk.
constexpr int64_t most_elements_read = 1 << 14;
/// Up to this exponent a power is a product, and overflows no more than products do.
constexpr double most_factors = 16;

/// Operators that give NaN or an infinity only where an operand holds the same.
constexpr OpSet preserving =
    "Abs Atan Ceil Clip Compress Dropout Erf Floor GlobalMaxPool HardSigmoid Max MaxPool Min Neg OneHot Relu "
    "ReverseSequence Round Sigmoid Sign Tanh TopK Trilu";
/// Operators that are defined for all finite operands.
constexpr OpSet defined_everywhere =
    "Asinh AveragePool BatchNormalization Celu Col2Im Cos CumSum DFT DequantizeLinear DynamicQuantizeLinear Elu "
    "EyeLike Gelu GlobalAveragePool GlobalLpPool GridSample HardSwish Hardmax LRN LeakyRelu LogSoftmax "
    "LpNormalization LpPool Mean MeanVarianceNormalization Mish PRelu Range ReduceL1 ReduceL2 ReduceMean ReduceProd "
    "ReduceSum ReduceSumSquare Resize RoiAlign RotaryEmbedding STFT ScatterElements ScatterND Selu Shrink Sin Softmax "
    "Softplus Softsign Sum Swish Tan ThresholdedRelu ai.onnx.ml:ArrayFeatureExtractor ai.onnx.ml:Binarizer "
    "ai.onnx.ml:FeatureVectorizer ai.onnx.ml:Imputer ai.onnx.ml:Normalizer ai.onnx.ml:OneHotEncoder ai.onnx.ml:Scaler "
    "com.microsoft:BiasGelu com.microsoft:DequantizeLinear com.microsoft:EmbedLayerNormalization "
    "com.microsoft:FastGelu com.microsoft:Gelu com.microsoft:QuickGelu com.microsoft:RotaryEmbedding "
    "com.microsoft:SkipLayerNormalization com.microsoft:SkipSimplifiedLayerNormalization";
/// The same, unless their epsilon is 0.
constexpr OpSet normalizations =
    "GroupNormalization InstanceNormalization LayerNormalization RMSNormalization SimplifiedLayerNormalization";

Presence possible_if(bool condition) { return condition ? possible : never; }

SpecialValues operator|(SpecialValues a, SpecialValues b) {
  return {std::max(a.nan, b.nan), std::max(a.infinity, b.infinity)};
}

bool is_bounded(const Range& range) { return std::isfinite(range.low) && std::isfinite(range.high); }
bool holds_zero(const Range& range) { return range.low <= 0 && range.high >= 0; }
bool is_discrete(const Value& value) { return is_integer(value.dtype()) || value.dtype() == DType::boolean; }

bool is_readable(const Value& value) {
  return value.known && is_float(value.dtype()) && value.known->size() <= most_elements_read;
}

SpecialValues of_elements(const Tensor& tensor) {
  SpecialValues found = none;
  if (!is_float(tensor.dtype())) return found;
  for (const double element : tensor.doubles()) {
    found = found | SpecialValues{possible_if(std::isnan(element)), possible_if(std::isinf(element))};
  }
  return found;
}

struct Operand : SpecialValues {
  explicit Operand(const Value& value)
      : SpecialValues(special_values_of(value)),
        range(is_readable(value) ? range_of_elements(*value.known) : range_of(value)) {}

  Range range;
};

SpecialValues of_operands(const Node& node) {
  SpecialValues all = none;
  for (const Value* input : node.inputs()) all = input ? all | special_values_of(*input) : all;
  return all;
}

/// Any infinity may meet 0 or its opposite on the way, and a sum may overflow.
SpecialValues of_arithmetic(SpecialValues x) {
  return {std::max(x.nan, x.infinity), std::max(x.infinity, assumed_absent)};
}

SpecialValues of_layer(const Node& node) {
  // A mask may hide a whole row, whose Softmax is NaN.
  if (node.op == "Attention" && node.input(3)) return {};
  const auto is_special = [](const Value* input) {
    if (!input || (input->known && !input->known->is_small())) return false;
    return of_arithmetic(special_values_of(*input)).nan == possible;
  };
  return std::ranges::any_of(node.inputs(), is_special) ? SpecialValues{} : ordinary;
}

SpecialValues of_power(const Operand& base, const Operand& exponent) {
  const bool has_pole = holds_zero(base.range) && exponent.range.low < 0;
  const bool is_tame =
      exponent.range.within(-most_factors, most_factors) || (base.range.within(-1, 1) && exponent.range.low >= 0);
  return {possible_if(base.range.low < 0 && !exponent.range.whole), has_pole || !is_tame ? possible : assumed_absent};
}

/// What a binary operator makes, beside what it passes on.
SpecialValues made_by_binary(const Node& node) {
  const Operand a(*node.input(0));
  const Operand b(*node.input(1));
  const Presence both_infinite = std::min(a.infinity, b.infinity);
  if (node.op == "Pow") return of_power(a, b);
  if (node.op == "Mod") return {holds_zero(b.range) ? possible : a.infinity, never};
  if (node.op == "Div") {
    if (!holds_zero(b.range)) return {both_infinite, assumed_absent};
    return {holds_zero(a.range) ? possible : both_infinite, possible};
  }
  // Where the operands have bounds, an overflow is no accident: two masks of the lowest float add up to -inf.
  const Presence overflow = is_bounded(a.range) && is_bounded(b.range) ? possible : assumed_absent;
  if (node.op == "Mul") {
    if (node.input(0) == node.input(1)) return {never, overflow};
    return {std::max(holds_zero(a.range) ? b.infinity : never, holds_zero(b.range) ? a.infinity : never), overflow};
  }
  const Range term = node.op == "Add" ? b.range : Range{-b.range.high, -b.range.low};
  const bool may_cancel =
      (std::isinf(a.range.high) && std::isinf(term.low)) || (std::isinf(a.range.low) && std::isinf(term.high));
  return {may_cancel ? both_infinite : never, overflow};
}

/// What a function with poles or a limited domain makes; nothing for other operators.
std::optional<SpecialValues> made_by_partial_function(const Node& node) {
  const Range x = range_of(*node.input(0));
  if (node.op == "Sqrt") return SpecialValues{possible_if(x.low < 0), never};
  if (node.is_any("Log ReduceLogSum")) return SpecialValues{possible_if(x.low < 0), possible_if(x.low <= 0)};
  if (node.op == "Reciprocal") return SpecialValues{never, holds_zero(x) ? possible : assumed_absent};
  if (node.is_any("Asin Acos")) return SpecialValues{possible_if(!x.within(-1, 1)), never};
  if (node.op == "Atanh") return SpecialValues{possible_if(!x.within(-1, 1)), possible_if(x.low <= -1 || x.high >= 1)};
  if (node.op == "Acosh") return SpecialValues{possible_if(x.low < 1), never};
  if (!node.is_any("Exp Sinh Cosh")) return std::nullopt;
  const double reach = node.op == "Exp" ? x.high : std::max(x.high, -x.low);
  return SpecialValues{never, possible_if(reach >= std::log(highest_value(node.output()->dtype())) - 1)};
}

SpecialValues of_cast(const Node& node) {
  const Value& x = *node.input(0);
  if (!is_arithmetic(x.dtype())) return {};
  const DType type = node.output()->dtype();
  if (highest_value(x.dtype()) <= highest_value(type)) return special_values_of(x);
  return special_values_of(x) | SpecialValues{never, type == DType::float16 ? possible : assumed_absent};
}

SpecialValues of_where(const Node& node) {
  SpecialValues first = special_values_of(*node.input(1));
  SpecialValues second = special_values_of(*node.input(2));
  // A guard: no comparison holds for NaN.
  if (const Node* test = node.input(0)->producer()) {
    const auto is_tested = [&](size_t slot) { return std::ranges::count(test->inputs(), node.input(slot)) > 0; };
    if (test->is_any("Less Greater LessOrEqual GreaterOrEqual Equal") && is_tested(1)) first.nan = never;
    if (test->op == "IsNaN" && is_tested(2)) second.nan = never;
  }
  return first | second;
}

/// Models branch on one element of an input, as in `if x[t, 0] > 0`. A loop of such branches could not leave the host
/// if that element had to be guarded.
SpecialValues of_gather(const Node& node) {
  const SpecialValues data = special_values_of(*node.input(0));
  if (node.output()->rank() != 0 || data.nan != from_input) return data;
  return {assumed_absent, data.infinity};
}

SpecialValues of_branches(const Node& node, size_t slot) {
  SpecialValues all = none;
  for (const Body& body : node.bodies()) {
    all =
        all | (slot < body.graph->outputs().size() ? special_values_of(*body.graph->outputs()[slot]) : SpecialValues{});
  }
  return all;
}

/// Of an operator that is not known, anything is possible.
SpecialValues of_output(const Node& node, size_t slot) {
  if (!node.bodies().empty()) return node.op == "If" ? of_branches(node, slot) : SpecialValues{};
  if (is_random(node)) return ordinary;
  if (!node.input(0)) return {};
  if (node.op == "ConstantOfShape") return node.tensor_attr("value") ? of_elements(*node.tensor_attr("value")) : none;
  if (node.is_any("Cast CastLike")) return of_cast(node);
  if (node.op == "Where") return of_where(node);
  if (node.op == "Gather") return of_gather(node);
  if (is_heavy(node) && node.input(1)) return of_layer(node);
  if (node.is_any("ai.onnx.ml:LinearClassifier ai.onnx.ml:LinearRegressor")) return of_layer(node);

  const SpecialValues operands = of_operands(node);
  if (is_data_movement(node) || node.is_any(preserving)) return operands;
  if (node.is_any("Add Sub Mul Div Mod Pow")) return operands | made_by_binary(node);
  if (const std::optional<SpecialValues> made = made_by_partial_function(node)) return operands | *made;
  if (node.is_any("ReduceMax ReduceMin ReduceLogSumExp")) {
    const std::optional<double> count = reduced_count(node);
    return operands | SpecialValues{never, possible_if(!count || *count == 0)};
  }
  const bool is_defined = node.is_any(defined_everywhere) || node.op == "Einsum" || !qonnx_op(node).empty() ||
                          (node.is_any(normalizations) && node.float_attr("epsilon", 1) > 0);
  return is_defined ? of_arithmetic(operands) : SpecialValues{};
}

/// The inputs of a body belong to its node, and those of a patch have no names.
bool is_model_input(const Value& value) { return value.is_input() && !value.graph().owner() && !value.name.empty(); }

}  // namespace

SpecialValues special_values_of(const Value& value) {
  if (is_discrete(value)) return none;
  if (value.known) return is_readable(value) ? of_elements(*value.known) : ordinary;
  return {value.special_values.nan, is_bounded(value.range) ? never : value.special_values.infinity};
}

void infer_special_values(Node& node) {
  for (Value* input : node.inputs()) {
    if (input && is_model_input(*input)) input->special_values = {from_input, from_input};
  }
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    Value* output = node.output(slot);
    if (output && is_float(output->dtype()) && !output->known) output->set_special_values(of_output(node, slot));
  }
}

}  // namespace onnxfit
