// Computing in another element type: cast in, compute, cast back. The Casts between two such
// nodes cancel (see casts.cpp), so a model's own inputs and outputs keep their types.
#include <algorithm>

#include "ir/schema.hpp"
#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// Operators that give the same whole numbers in any integer type that holds them.
constexpr OpSet width_blind =
    "Div Mod Add Sub Mul Neg Abs Sign Min Max Clip Relu Where Equal Less Greater LessOrEqual GreaterOrEqual MatMul "
    "CumSum "
    "ReduceSum ReduceMax ReduceMin ArgMax ArgMin TopK MaxPool Reshape Flatten Squeeze Unsqueeze Transpose Slice "
    "Split Concat Gather GatherElements GatherND Expand Tile Pad Trilu DepthToSpace SpaceToDepth";
/// All but division do so in floats too.
constexpr OpSet type_blind = OpSet::parse(width_blind.text().substr(width_blind.text().find("Add")));

Exprs cast_back(const Node& root, Exprs results) {
  for (size_t slot = 0; slot < results.size(); ++slot) {
    results[slot] = root.output(slot) ? cast(results[slot], root.output(slot)->dtype()) : Expr();
  }
  return results;
}

Outcome floats_in_float32(const Node& root, Builder& b, bool (*is_replaced)(DType)) {
  const auto has_that_type = [&](const Value* value) { return value && is_replaced(value->dtype()); };
  if (std::none_of(root.inputs().begin(), root.inputs().end(), has_that_type)) return decline("it has no such operand");
  const Schema* schema = newest_schema(root.op);
  require(schema && root.bodies().empty() && !is_random(root) && !root.is_any("Cast CastLike BitCast Shape Size"),
          "the operator depends on its types");
  for (const Value* output : root.outputs()) require(!output || output->type.opaque.empty(), "it must give tensors");
  Exprs operands = b.inputs();
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (!operands[slot]) continue;
    require(operands[slot].value().type.opaque.empty(), "it must take tensors");
    if (!has_that_type(root.input(slot))) continue;
    require(schema->input(slot)->allows(DType::float32), "the operator has no float32 form");
    operands[slot] = cast(operands[slot], DType::float32);
  }
  return cast_back(root, recomputed(root, b, operands));
}

DType data_type(const Node& root) { return root.input(root.op == "Where" ? 1 : 0)->dtype(); }

Outcome whole_numbers_in(DType type, const Node& root, Builder& b) {
  const DType original = data_type(root);
  if (original == type || (!is_integer(original) && original != DType::boolean)) {
    return decline("it is not for {}", dtype_name(original));
  }
  const Schema& schema = *newest_schema(root.op);
  const Schema::Parameter& data = *schema.input(root.op == "Where" ? 1 : 0);
  if (!data.allows(type)) return decline("the operator has no such form");
  const auto too_wide = [&] { return decline("its values must provably fit {}", dtype_name(type)); };

  Exprs operands = b.inputs();
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (!operands[slot] || schema.input(slot)->type_variable != data.type_variable) continue;
    if (!holds_whole_numbers(type, bounds(operands[slot]))) return too_wide();
    operands[slot] = cast(operands[slot], type);
  }
  const Exprs results = recomputed(root, b, operands);
  if (root.output()->dtype() == original && schema.output(0)->type_variable == data.type_variable) {
    // Integers wrap alike in all widths, but floats do not wrap.
    const bool fits = is_float(type) ? holds_whole_numbers(type, bounds(results[0])) &&
                                           holds_whole_numbers(original, bounds(results[0]))
                                     : holds_whole_numbers(type, range_of(*root.output()));
    if (!fits) return too_wide();
  }
  return cast_back(root, results);
}

Outcome indices_in_other_width(const Node& root, Builder& b) {
  Exprs operands = b.inputs();
  const bool narrows = operands[1].dtype() == DType::int64;
  // Any index that does not fit is out of bounds already.
  const Dim size = operands[0].dim(root.int_attr("axis"));
  require(!narrows || holds_whole_numbers(DType::int32, bounds(operands[1])) ||
              (size.is_static() && static_cast<double>(size.value()) <= highest_value(DType::int32)),
          "the indices must provably fit int32");
  operands[1] = cast(operands[1], narrows ? DType::int32 : DType::int64);
  return b.like(root, operands);
}

}  // namespace

void add_type_rules(Rules& rules) {
  rules.push_back({
      .name = "half-in-float32",
      .roots = "*",
      .identity = "A float16 or bfloat16 operator is computed in float32",
      .fires = {"(float16[N,3] x, float16[3] W) => (y) { y = Add(x, W) }",
                "(float16[N,4] x) => (y, i) <int64[1] k = {1}> { y, i = TopK(x, k) }"},
      .declines = {"(float[3] x) => (y) { y = Relu(x) }", "(float16[3] x) => (y) { y = Cast<to = 1>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return floats_in_float32(n, b, [](DType type) { return type == DType::float16 || type == DType::bfloat16; });
      },
  });
  rules.push_back({
      .name = "double-in-float32",
      .roots = "*",
      .accuracy = Accuracy::approximate,
      .identity = "A float64 operator is computed in float32: to 6e-8 of each value, and only below 3.4e38",
      .fires = {"(double[N,3] x, double[3] W) => (y) { y = Mul(x, W) }"},
      .declines = {"(float[3] x) => (y) { y = Relu(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return floats_in_float32(n, b, [](DType type) { return type == DType::float64; });
      },
  });
  rules.push_back({
      .name = "integers-in-float32",
      .roots = type_blind,
      .accuracy = Accuracy::exact,
      .identity = "Integers and booleans are computed in float32, where all values are provably at most 2^24",
      .fires = {"(bool[N,3] m) => (y) <int64 one = {1}> { x = Cast<to = 7>(m) y = Sub(one, x) }",
                "(bool[N,3] m) => (y) { y = Transpose(m) }", "(int8[N,3] na, int8[3] nb) => (y) { y = Less(na, nb) }",
                "(bool[N,3] m) => (y) <int64[1] a = {1}> { y = ReduceMax(m, a) }"},
      .declines = {"(int32[3] a) => (y) { y = Neg(a) }", "(uint8[3] a, uint8[3] b) => (y) { y = Add(a, b) }",
                   "(bool[2,0] m) => (y) { y = ReduceMin(m) }"},
      .build = [](const Node& n, Builder& b) -> Outcome { return whole_numbers_in(DType::float32, n, b); },
  });
  rules.push_back({
      .name = "integers-in-int32",
      .roots = width_blind,
      .accuracy = Accuracy::exact,
      .identity = "Integers of other widths are computed in int32, where all values provably fit",
      .fires = {"(float[N,9] x) => (y) <int64 k = {3}> { i = ArgMax<axis = 1>(x) y = Mod(i, k) }",
                "(uint8[N,3] na, uint8[3] nb) => (y) { y = Mul(na, nb) }",
                "(bool[N,3] m) => (y) <int64 a = {7}, int64 b = {-100000}> { y = Where(m, a, b) }"},
      .declines = {"(int64[3] a) => (y) { y = Neg(a) }", "(int32[3] a) => (y) { x = Cast<to = 7>(a) y = Mul(x, x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(!n.is_any("Trilu DepthToSpace SpaceToDepth"), "ONNX Runtime has no int32 kernel for it");
        return whole_numbers_in(DType::int32, n, b);
      },
  });
  rules.push_back({
      .name = "indices-in-other-width",
      .roots = "Gather GatherElements ScatterElements",
      .accuracy = Accuracy::exact,
      .identity = "Valid indices are the same in int32 and in int64",
      .fires = {"(float[5,3] x, float[N,5] s) => (y) { i = ArgMax<axis = 1>(s) y = Gather(x, i) }",
                "(float[N,3] x) => (y) <int32[2] i = {2, -1}> { y = Gather<axis = 1>(x, i) }"},
      .declines = {"(float[N] x, int64[2] i) => (y) { y = Gather(x, i) }"},
      .build = indices_in_other_width,
  });
}

}  // namespace onnxfit::math
