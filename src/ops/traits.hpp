#pragma once

#include <cstdint>
#include <optional>

#include "ir/node.hpp"

// What passes may ask about a canonical node. The answers come from its operator's record in ops/families/.
namespace onnxfit {

enum class Trait : uint64_t {
  // clang-format off
  none = 0,
  // Structure.
  unary = 1ULL << 0U,              ///< Maps each element of one tensor by itself: Relu, Cast, Clip.
  broadcasting = 1ULL << 1U,       ///< Element by element over inputs that broadcast: Add, Less, Where, PRelu.
  reduction = 1ULL << 2U,          ///< The ten Reduce operators.
  view = 1ULL << 3U,               ///< Keeps the elements and their order: Reshape, Squeeze, Identity.
  movement = 1ULL << 4U,           ///< Copies elements to places that no data decides: views, Slice, Gather, Pad.
  permutation = 1ULL << 5U,        ///< Movement that keeps each element exactly once: views, Transpose.
  join = 1ULL << 6U,               ///< Puts several tensors into one: Concat, ScatterND, ScatterElements.
  gather = 1ULL << 7U,             ///< Gather, GatherElements, GatherND.
  shape_only = 1ULL << 8U,         ///< Reads no element of its operand: Shape, Size, EyeLike.
  branch = 1ULL << 9U,             ///< If.
  loop = 1ULL << 10U,              ///< Loop, Scan.
  random = 1ULL << 11U,            ///< Ask `is_random`, which knows Dropout and bodies.
  identity = 1ULL << 12U,          ///< Gives its input: Identity, and Dropout unless `is_random`.
  along_axis = 1ULL << 13U,        ///< Its attribute `axis` is an axis of its first input.
  counting = 1ULL << 14U,          ///< Gives sizes or positions: Shape, Size, NonZero.
  // Layers.
  convolution = 1ULL << 15U,       ///< In any guise, integer and fused ones too.
  transposed = 1ULL << 16U,        ///< ConvTranspose.
  matrix_product = 1ULL << 17U,    ///< MatMul, Gemm and Einsum in any guise.
  attention = 1ULL << 18U,
  recurrent = 1ULL << 19U,         ///< RNN, GRU, LSTM.
  estimator = 1ULL << 20U,         ///< Linear models, SVMs and trees.
  pool = 1ULL << 21U,              ///< Global ones too.
  window = 1ULL << 22U,            ///< `window_of` describes it.
  normalization = 1ULL << 23U,
  activation = 1ULL << 24U,        ///< A rectifier: Relu, Clip, Gelu, Swish and their like.
  softmax = 1ULL << 25U,           ///< Gives a distribution along an axis.
  resampling = 1ULL << 26U,        ///< Resize.
  // What it computes.
  cast = 1ULL << 27U,              ///< Cast, CastLike.
  comparison = 1ULL << 28U,        ///< Equal, Less, Greater and the two OrEqual.
  predicate = 1ULL << 29U,         ///< Tests numbers: comparisons, IsNaN, IsInf.
  logical = 1ULL << 30U,           ///< Not, And, Or, Xor.
  additive = 1ULL << 31U,          ///< Add, Sub, Sum, Neg, ReduceSum, CumSum.
  multiplicative = 1ULL << 32U,    ///< Mul, Div.
  commutative = 1ULL << 33U,
  extremum = 1ULL << 34U,          ///< Max, Min, Clip, ReduceMax, ReduceMin, MaxPool, GlobalMaxPool.
  ranking = 1ULL << 35U,           ///< Its last output holds positions by size: ArgMax, ArgMin, TopK.
  selection = 1ULL << 36U,         ///< Gives only its operands' elements, or a filler: movement, Where, Compress.
  affine = 1ULL << 37U,            ///< Scales and shifts each channel by parameters: BatchNormalization.
  // Quantization.
  quantize = 1ULL << 38U,          ///< QuantizeLinear, also ONNX Runtime's own.
  dequantize = 1ULL << 39U,        ///< DequantizeLinear, likewise.
  fake_quantize = 1ULL << 40U,     ///< Rounds floats to a grid: QONNX's Quant and BipolarQuant.
  dynamic_quantize = 1ULL << 41U,  ///< Chooses its scale at run time.
  quantized = 1ULL << 42U,         ///< Computes on integer codes: QLinearConv, MatMulInteger, MatMulNBits.
  // Numerical behaviour.
  exact = 1ULL << 43U,             ///< Runtimes agree on every bit.
  discontinuous = 1ULL << 44U,     ///< Its float result jumps: Floor, Sign, Mod, Hardmax, TopK.
  transcendental = 1ULL << 45U,    ///< A rule may compute it to an absolute error only.
  coarse_near_zero = 1ULL << 46U,  ///< Runtimes compute its small results to an absolute error only.
  non_expansive = 1ULL << 47U,     ///< Enlarges no absolute error: movement, extrema, means, Cast, Relu, Tanh.
  exponential = 1ULL << 48U,       ///< Turns an absolute error into a relative one: Exp, Sigmoid, Softmax.
  homogeneous = 1ULL << 49U,       ///< Scaling all its data by k > 0 scales the result by k.
  bilinear = 1ULL << 50U,          ///< Linear in each of two float operands: Mul, MatMul, Gemm, Einsum, Conv.
  saturates_below = 1ULL << 51U,   ///< Levels off towards -infinity: Relu, Exp, Softmax, Tanh.
  saturates_above = 1ULL << 52U,   ///< Levels off towards +infinity: Tanh, Sigmoid, Reciprocal.
  singular_at_zero = 1ULL << 53U,  ///< Its slope has no bound near 0: Log, Sqrt, Reciprocal.
  // clang-format on
};

constexpr Trait operator|(Trait a, Trait b) { return Trait{static_cast<uint64_t>(a) | static_cast<uint64_t>(b)}; }
constexpr Trait operator&(Trait a, Trait b) { return Trait{static_cast<uint64_t>(a) & static_cast<uint64_t>(b)}; }

/// None for an operator that onnxfit does not know.
Trait traits_of(OpId op);
/// Whether it has any of these traits.
inline bool has(OpId op, Trait any) { return (traits_of(op) & any) != Trait::none; }
inline bool has(const Node& node, Trait any) { return has(node.op, any); }
/// False for null, so that it takes a value's producer.
inline bool has(const Node* node, Trait any) { return node && has(node->op, any); }
inline bool has_all(const Node& node, Trait all) { return (traits_of(node.op) & all) == all; }

inline bool is_unary_elementwise(const Node& node) { return has(node, Trait::unary); }
inline bool is_broadcasting(const Node& node) { return has(node, Trait::broadcasting); }
inline bool is_reduction(const Node& node) { return has(node, Trait::reduction); }
inline bool is_view(const Node& node) { return has(node, Trait::view); }
inline bool is_data_movement(const Node& node) { return has(node, Trait::movement); }
/// A convolution or a matrix product in any guise, or a node whose bodies hold one.
bool is_heavy(const Node& node);
/// May give other results for the same inputs, so it is never folded or merged.
bool is_random(const Node& node);

/// What an input is to its operator.
enum class Role : uint8_t {
  data,
  weights,       ///< What training sets in a layer, apart from a bias.
  table,         ///< What Gather reads rows from.
  divisor,       ///< Of Div and Mod.
  exponent,      ///< Of Pow.
  condition,     ///< Of Where, If, Loop and Compress.
  bound,         ///< One number among the data: Clip's bounds, Pad's filler.
  setting,       ///< No data at all: axes, a quantizer's scale, Resize's region.
  index,         ///< Positions, which must be below `operand_limit`.
  count,         ///< Sizes, lengths, repeats or factors. `operand_limit` is the most that is valid, or sensible.
  total_length,  ///< Must equal `operand_limit`.
};
Role role_of(const Node& node, size_t slot);
/// See `Role`. Nothing for other roles.
std::optional<int64_t> operand_limit(const Node& node, size_t slot);

/// Reshape: the view whose sizes are an operand.
inline bool is_reshape(const Node& node) { return is_view(node) && role_of(node, 1) == Role::count; }

/// The d in f(k x) = k^d f(x), for a power: Sqrt, Reciprocal, ReduceSumSquare, x * x, or Pow with one constant
/// exponent.
std::optional<double> degree_of(const Node& node);

/// The float operator that a QLinear operator or QGemm stands for, and the reverse. Empty if there is none.
OpId float_op_of(OpId quantized);
OpId quantized_op_of(OpId op);

}  // namespace onnxfit
