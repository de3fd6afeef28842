#include "ir/op_traits.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/graph.hpp"

namespace onnxfit {
namespace {

enum class Family : uint8_t { other, unary, broadcasting, reduction, view, movement, heavy, random };

Family family_of(const Node& node) {
  static const auto families = [] {
    std::unordered_map<OpId, Family> table;
    const auto add = [&](Family family, const OpSet& ops) {
      for (const OpId op : ops.ops()) table.emplace(op, family);
    };
    add(Family::unary,
        "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Elu Erf Exp Floor Gelu "
        "HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign "
        "Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu");
    add(Family::broadcasting,
        "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean "
        "Min Mod Mul Or Pow PRelu Sub Sum Where Xor");
    add(Family::reduction,
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
        "ReduceSumSquare");
    add(Family::view, "Flatten Identity Reshape Squeeze Unsqueeze");
    add(Family::movement,
        "Concat DepthToSpace Expand Gather GatherElements GatherND Pad Slice SpaceToDepth Split Tile Transpose");
    add(Family::heavy,
        "Attention CausalConvWithState Conv ConvInteger ConvTranspose DeformConv Einsum Gemm GRU LinearAttention LSTM "
        "MatMul MatMulInteger QLinearConv QLinearMatMul RNN ai.onnx.ml:LinearClassifier ai.onnx.ml:LinearRegressor "
        "ai.onnx.ml:SVMClassifier ai.onnx.ml:SVMRegressor ai.onnx.ml:TreeEnsemble ai.onnx.ml:TreeEnsembleClassifier "
        "ai.onnx.ml:TreeEnsembleRegressor "
        "com.microsoft:Attention com.microsoft:DynamicQuantizeMatMul com.microsoft:FusedConv com.microsoft:FusedGemm "
        "com.microsoft:FusedMatMul com.microsoft:GroupQueryAttention com.microsoft:MatMulIntegerToFloat "
        "com.microsoft:MatMulNBits com.microsoft:MultiHeadAttention com.microsoft:QGemm");
    add(Family::random, "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike");
    return table;
  }();
  const auto found = families.find(node.op);
  return found == families.end() ? Family::other : found->second;
}

bool any_inside(const Node& node, bool (*has_trait)(const Node&)) {
  return std::ranges::any_of(node.bodies(), [&](const Body& body) {
    return std::ranges::any_of(body.graph->nodes(), [&](const Node* inner) { return has_trait(*inner); });
  });
}

}  // namespace

bool is_unary_elementwise(const Node& node) { return family_of(node) == Family::unary; }
bool is_broadcasting(const Node& node) { return family_of(node) == Family::broadcasting; }
bool is_reduction(const Node& node) { return family_of(node) == Family::reduction; }
bool is_view(const Node& node) { return family_of(node) == Family::view; }
bool is_data_movement(const Node& node) { return is_view(node) || family_of(node) == Family::movement; }
bool is_heavy(const Node& node) { return family_of(node) == Family::heavy || any_inside(node, is_heavy); }

bool is_random(const Node& node) {
  if (node.op == "Dropout") return node.input(2) && node.input(2)->scalar() != 0.0;
  return family_of(node) == Family::random || any_inside(node, is_random);
}

}  // namespace onnxfit
