// Operators on quantized integers, as float operators between DequantizeLinear and QuantizeLinear.
#include <algorithm>

#include "rules/layers/families.hpp"
#include "rules/layers/parts.hpp"

namespace onnxfit::layers {
namespace {

/// A sum of this many products of two bytes, less their zero points, is exact in float32.
constexpr int64_t exact_terms = 256;

bool is_single(Expr x) { return product(x.shape()) == Dim(1); }

/// A scale or a zero point, which must be one number or a vector.
Expr parameter(Expr x) {
  if (!x) return x;
  require(is_single(x) || x.rank() == 1, "scales and zero points must be scalars or vectors");
  return is_single(x) ? reshape(x, {}) : x;
}

Expr convert(std::string_view op, Expr x, Expr scale, Expr zero, int64_t axis) {
  scale = parameter(scale);
  zero = parameter(zero);
  if (scale.rank() == 0 && (!zero || zero.rank() == 0)) return x.builder().op(op, {x, scale, zero});
  const Shape shape{x.dim(axis)};
  return x.builder().op(op, {x, expand(scale, shape), zero ? expand(zero, shape) : zero},
                        {{"axis", normal_axis(axis, x.rank())}});
}

/// The operand in `slot`, which its scale and its zero point follow.
Expr dequantized(Builder& b, size_t slot, int64_t axis = 0) {
  return convert("DequantizeLinear", b.input(slot), cast(b.input(slot + 1), DType::float32), b.input(slot + 2), axis);
}

/// Quantizes with the scale in `slot` and the zero point after it. Without one the type is `otherwise`.
Expr quantized(Expr y, size_t slot, DType otherwise) {
  Builder& b = y.builder();
  require(is_single(b.input(slot)), "the result must have one scale");
  const Expr zero = b.input(slot + 1) ? b.input(slot + 1) : b.scalar(otherwise, 0);
  return convert("QuantizeLinear", y, cast(b.input(slot), DType::float32), zero, 0);
}

/// An int32 bias, whose scale is the product of those of the two operands.
Expr dequantized_bias(Builder& b, size_t slot) {
  if (!b.input(slot)) return {};
  return convert("DequantizeLinear", b.input(slot), parameter(b.input(1)) * parameter(b.input(4)), {}, -1);
}

Outcome qlinear_conv_as_conv(const Node& n, Builder& b) {
  const Expr y = b.op("Conv", {dequantized(b, 0, 1), dequantized(b, 3, 0), dequantized_bias(b, 8)}, n.attributes);
  return quantized(y, 6, DType::uint8);
}

Outcome qlinear_matmul_as_matmul(const Node& /*n*/, Builder& b) {
  const Expr left = dequantized(b, 0, -2);
  return quantized(matmul(left, dequantized(b, 3, -1)), 6, DType::uint8);
}

Outcome qgemm_as_gemm(const Node& n, Builder& b) {
  const int64_t trans_b = n.int_attr("transB", 0);
  const double alpha = n.float_attr("alpha", 1);
  const Expr y = b.op("Gemm", {dequantized(b, 0), dequantized(b, 3, trans_b != 0 ? 0 : 1), dequantized_bias(b, 6)},
                      {{"transA", n.int_attr("transA", 0)}, {"transB", trans_b}, {"alpha", alpha}, {"beta", alpha}});
  return b.input(7) ? quantized(y, 7, b.input(0).dtype()) : y;
}

Outcome qlinear_as_float(const Node& n, Builder& b) {
  const std::string_view op = op_type_of(n.op).substr(std::string_view("QLinear").size());
  if (op == "Concat") {
    Exprs parts;
    for (size_t slot = 2; slot < n.inputs().size(); slot += 3) parts.push_back(dequantized(b, slot));
    return quantized(concat(parts, n.int_attr("axis")), 0, b.input(2).dtype());
  }
  const DType type = b.input(0).dtype();
  Expr x = dequantized(b, 0);
  if (op == "Add" || op == "Mul") return quantized(binary(op, x, dequantized(b, 3)), 6, type);
  Attributes attributes = n.attributes;
  attributes.erase("channels_last");
  if (n.int_attr("channels_last", 0) == 0) return quantized(unary(op, x, attributes), 3, type);
  return move_axis(quantized(unary(op, move_axis(x, -1, 1), attributes), 3, type), 1, -1);
}

Outcome contrib_quantize_as_standard(const Node& n, Builder& b) {
  return convert(op_type_of(n.op), b.input(0), b.input(1), b.input(2), n.int_attr("axis", 1));
}

/// x less its zero point, which a vector gives along `axis`.
Expr centred(Expr x, Expr zero, int64_t axis, DType type) {
  if (!zero) return cast(x, type);
  if (is_single(zero)) {
    zero = reshape(zero, {});
  } else if (zero.rank() == 1) {
    zero = along_axis(zero, axis, x.rank());
  }
  return cast(x, type) - cast(zero, type);
}

Exprs chunks(Expr x, int64_t axis, int64_t size) {
  const int64_t total = x.size(axis);
  require(total <= size * most_copies, "the sums are too long");
  Exprs parts;
  for (int64_t begin = 0; begin < total; begin += size)
    parts.push_back(trim(x, axis, begin, std::max<int64_t>(total - begin - size, 0)));
  return parts;
}

Outcome matmul_integer_as_int32(const Node& /*n*/, Builder& b) {
  const Expr left = centred(b.input(0), b.input(2), -2, DType::int32);
  return matmul(left, centred(b.input(1), b.input(3), -1, DType::int32));
}

Outcome matmul_integer_as_float(const Node& /*n*/, Builder& b) {
  Exprs sums = chunks(centred(b.input(0), b.input(2), -2, DType::float32), -1, exact_terms);
  const Exprs rights =
      chunks(centred(b.input(1), b.input(3), -1, DType::float32), b.input(1).rank() > 1 ? -2 : 0, exact_terms);
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = cast(matmul(sums[i], rights[i]), DType::int32);
  return combine("Add", sums);
}

Outcome conv_integer_as_float(const Node& n, Builder& b) {
  const Expr w = centred(b.input(1), b.input(3), 0, DType::float32);
  const Expr x = centred(b.input(0), b.input(2), 1, DType::float32);
  const int64_t kernel = element_count(w.dims()) / std::max<int64_t>(w.size(0) * w.size(1), 1);
  require(kernel > 0 && kernel <= exact_terms, "the kernel is too large for exact sums");
  const Exprs weights = chunks(w, 1, exact_terms / kernel);
  require(weights.size() == 1 || n.int_attr("group") == 1, "the groups are too deep for exact sums");
  Exprs sums = weights.size() == 1 ? Exprs{x} : chunks(x, 1, exact_terms / kernel);
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] = cast(b.op("Conv", {sums[i], weights[i]}, n.attributes), DType::int32);
  return combine("Add", sums);
}

Outcome scaled_matmul_integer(const Node& n, Builder& b) {
  if (n.op == "com.microsoft:MatMulIntegerToFloat") {
    require(is_single(b.input(2)), "the left operand must have one scale");
    const Expr sums = b.op("MatMulInteger", {b.input(0), b.input(1), b.input(4), b.input(5)});
    return plus(cast(sums, b.input(2).dtype()) * (parameter(b.input(2)) * b.input(3)), b.input(6));
  }
  const Exprs left = b.op_with_outputs("DynamicQuantizeLinear", {b.input(0)}, 3);
  const Expr sums = b.op("MatMulInteger", {left[0], b.input(1), left[2], b.input(3)});
  return plus(cast(sums, DType::float32) * (left[1] * b.input(2)), b.input(4));
}

/// Unpacks bytes of two 4-bit numbers, the low one first, into rows of `columns` numbers.
Expr nibbles(Expr packed, int64_t rows, int64_t columns) {
  const Tensor& bytes = packed.tensor();
  require(bytes.dtype() == DType::uint8 && bytes.size() * 2 == rows * columns, "the weights must be packed bytes");
  const auto unpack = [bytes] {
    const Bytes source = bytes.bytes();
    std::vector<std::byte> numbers(source.size * 2);
    for (size_t i = 0; i < source.size; ++i) {
      numbers[2 * i] = source.data[i] & std::byte{15};
      numbers[(2 * i) + 1] = source.data[i] >> 4U;
    }
    source.release_pages();
    return Bytes::owning(std::move(numbers));
  };
  return packed.builder().constant(Tensor::lazy(DType::uint8, {rows, columns}, unpack, {&bytes, 1}));
}

Outcome matmul_nbits_as_matmul(const Node& n, Builder& b) {
  const int64_t bits = n.int_attr("bits", 4);
  require((bits == 4 || bits == 8) && !b.input(4), "the weights must have 4 or 8 bits, and no g_idx");
  const int64_t depth = n.int_attr("K");
  const int64_t columns = n.int_attr("N");
  const int64_t block = n.int_attr("block_size");
  require(block > 0 && depth > 0, "K and block_size must be positive");
  const int64_t blocks = (depth + block - 1) / block;
  const DType type = b.input(0).dtype();
  const Shape per_block{columns, blocks, 1};
  Expr zero = b.input(3) ? b.input(3) : b.scalar(type, bits == 4 ? 8 : 128);
  if (bits == 4 && zero.dtype() == DType::uint8)
    zero = slice(nibbles(zero, columns, blocks + (blocks % 2)), 1, 0, blocks);
  if (b.input(3)) zero = reshape(cast(zero, type), per_block);
  const Expr levels = bits == 4 ? nibbles(b.input(1), columns, blocks * block) : b.input(1);
  const Expr w = (cast(reshape(levels, {columns, blocks, block}), type) - zero) * reshape(b.input(2), per_block);
  return plus(matmul(b.input(0), transposed(slice(merge_axes(w, 1), 1, 0, depth))), b.input(5));
}

}  // namespace

void add_quantized_rules(Rules& rules) {
  constexpr std::string_view integer_product =
      "(uint8[N,3,300] x, uint8[300,2] W) => (y) <uint8 xz = {7}, uint8[2] wz = {3,200}> { y = MatMulInteger(x, W, xz, "
      "wz) }";
  rules.push_back({
      .name = "qlinear-conv-as-conv",
      .roots = "QLinearConv",
      .identity = "QLinearConv is a Conv between DequantizeLinear and QuantizeLinear.",
      .fires = {R"((uint8[N,2,4,4] x, uint8[2,2,3,3] W) => (y)
                   <float xs = {0.5}, uint8 xz = {3}, float[2] ws = {0.25,0.125}, uint8[2] wz = {2,2}, float ys = {4},
                    uint8 yz = {100}, int32[2] c = {40,-90}> {
                   y = QLinearConv<pads=[1,0,1,1]>(x, xs, xz, W, ws, wz, ys, yz, c) })"},
      .build = qlinear_conv_as_conv,
  });
  rules.push_back({
      .name = "qlinear-matmul-as-matmul",
      .roots = "QLinearMatMul",
      .identity = "QLinearMatMul is a MatMul between DequantizeLinear and QuantizeLinear.",
      .fires = {R"((uint8[N,3,4] x, uint8[4,2] W) => (y) <float xs = {0.5}, uint8 xz = {3}, float[2] ws = {0.25,0.125},
                    uint8[2] wz = {2,1}, float ys = {2}, uint8 yz = {100}> {
                   y = QLinearMatMul(x, xs, xz, W, ws, wz, ys, yz) })"},
      .build = qlinear_matmul_as_matmul,
  });
  rules.push_back({
      .name = "qgemm-as-gemm",
      .roots = "com.microsoft:QGemm",
      .identity = "QGemm is a Gemm between DequantizeLinear and QuantizeLinear.",
      .fires = {R"((uint8[N,4] x, uint8[2,4] W) => (y)
                   <float xs = {0.5}, uint8 xz = {3}, float[2] ws = {0.25,0.125}, uint8[2] wz = {2,1}, int32[2] c = {9,-7}> {
                   y = com.microsoft.QGemm<transB=1, alpha=0.5>(x, xs, xz, W, ws, wz, c) })"},
      .build = qgemm_as_gemm,
  });
  rules.push_back({
      .name = "qlinear-as-float",
      .roots = "com.microsoft:QLinearAdd com.microsoft:QLinearMul com.microsoft:QLinearSigmoid "
               "com.microsoft:QLinearLeakyRelu com.microsoft:QLinearConcat com.microsoft:QLinearAveragePool "
               "com.microsoft:QLinearGlobalAveragePool",
      .identity = "A QLinear operator is its float namesake between DequantizeLinear and QuantizeLinear.",
      .fires = {R"((uint8[N,4] x, uint8[4] w) => (y)
                   <float s = {0.5}, uint8 z = {3}, float t = {0.25}> { y = com.microsoft.QLinearAdd(x, s, z, w, t, z, t, z) })",
                R"((uint8[N,3,3,2] x) => (y) <float s = {0.5}, uint8 z = {3}> {
                   y = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x, s, z, s, z) })",
                R"((uint8[2,4] x, uint8[2,1] w) => (y)
                   <float s = {0.5}, uint8 z = {3}, float t = {0.25}> {
                   y = com.microsoft.QLinearConcat<axis=1>(t, z, x, s, z, w, t, z) })"},
      .build = qlinear_as_float,
  });
  rules.push_back({
      .name = "contrib-quantize-as-standard",
      .roots = "com.microsoft:QuantizeLinear com.microsoft:DequantizeLinear",
      .accuracy = Accuracy::exact,
      .identity = "ONNX Runtime's QuantizeLinear and DequantizeLinear are the standard ones.",
      .fires = {R"((float[N,2] x) => (y)
                   <float[2] s = {0.5,0.01}, uint16[2] z = {3,900}> { y = com.microsoft.QuantizeLinear<axis=1>(x, s, z) })"},
      .build = contrib_quantize_as_standard,
  });
  rules.push_back({
      .name = "matmul-integer-as-int32",
      .roots = "MatMulInteger",
      .accuracy = Accuracy::exact,
      .identity = "MatMulInteger is the int32 product of its operands less their zero points.",
      .fires = {integer_product},
      .build = matmul_integer_as_int32,
  });
  rules.push_back({
      .name = "matmul-integer-as-float",
      .roots = "MatMulInteger",
      .accuracy = Accuracy::exact,
      .identity = "MatMulInteger is a sum of float32 products of at most 256 terms, each of which is exact.",
      .fires = {integer_product},
      .declines = {"(uint8[2,K] x, uint8[K,2] w) => (y) { y = MatMulInteger(x, w) }"},
      .build = matmul_integer_as_float,
  });
  rules.push_back({
      .name = "conv-integer-as-float",
      .roots = "ConvInteger",
      .accuracy = Accuracy::exact,
      .identity = "ConvInteger is a sum of float32 convolutions of at most 256 terms, each of which is exact.",
      .fires = {"(uint8[N,30,4,4] x, uint8[2,30,3,3] W) => (y) <uint8 xz = {7}, uint8 wz = {200}> { "
                "y = ConvInteger<pads=[1,1,0,1]>(x, W, xz, wz) }"},
      .declines = {"(uint8[1,1,300] x, uint8[1,1,257] W) => (y) { y = ConvInteger(x, W) }"},
      .build = conv_integer_as_float,
  });
  rules.push_back({
      .name = "scaled-matmul-integer",
      .roots = "com.microsoft:MatMulIntegerToFloat com.microsoft:DynamicQuantizeMatMul",
      .identity = "Both are a MatMulInteger, scaled and shifted; the second quantizes its input first.",
      .fires = {R"((uint8[N,4] x, uint8[4,2] W, float[2] C) => (y)
                   <float xs = {0.5}, uint8 xz = {3}, float[2] ws = {0.3,0.1}, uint8[2] wz = {2,1}> {
                   y = com.microsoft.MatMulIntegerToFloat(x, W, xs, ws, xz, wz, C) })",
                R"((float[N,4] x, uint8[4,2] W) => (y)
                   <float ws = {0.3}, uint8 wz = {2}> { y = com.microsoft.DynamicQuantizeMatMul(x, W, ws, wz) })"},
      .build = scaled_matmul_integer,
  });
  rules.push_back({
      .name = "matmul-nbits-as-matmul",
      .roots = "com.microsoft:MatMulNBits",
      .identity = "MatMulNBits is a MatMul with its weights unpacked to floats, which makes the file larger.",
      .fires = {R"((float[N,40] x, uint8[2,3,8] W, float[6] S) => (y)
                   <uint8[4] z = {113,9,200,3}> { y = com.microsoft.MatMulNBits<K=40, N=2, bits=4, block_size=16>(x, W, S, z) })",
                R"((float[2,3,16] x, uint8[2,1,8] W, float[2] S) => (y) {
                   y = com.microsoft.MatMulNBits<K=16, N=2, bits=4, block_size=16>(x, W, S) })"},
      .build = matmul_nbits_as_matmul,
  });
}

}  // namespace onnxfit::layers
