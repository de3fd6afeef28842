// Products of bytes, and of weights packed in fewer bits.
#include <algorithm>

#include "rules/float16.hpp"
#include "rules/helpers.hpp"

namespace onnxfit::layers {
namespace {

/// A sum of this many products of two bytes, less their zero points, is exact in float32.
constexpr int64_t exact_terms = 256;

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

Expr float_matmul(Expr left, Expr right, Expr left_zero, Expr right_zero) {
  const Expr rows = centred(left, left_zero, -2, DType::float32);
  return matmul(rows, centred(right, right_zero, -1, DType::float32));
}

Expr integer_matmul(Expr left, Expr right, Expr left_zero, Expr right_zero) {
  return cast(left.builder().op("MatMulInteger", {left, right, left_zero, right_zero}), DType::float32);
}

Outcome cast_of_integer_product(const Node& n, Builder& b) {
  const Node* source = n.input(0)->producer();
  if (!source || !source->is_any("MatMulInteger ConvInteger") || n.output()->dtype() != DType::float32) {
    return decline("it must cast an integer product to float32");
  }
  const auto in = [&](size_t slot) { return b.use(source->input(slot)); };
  if (source->op == "MatMulInteger") return float_matmul(in(0), in(1), in(2), in(3));
  return b.op("Conv", {centred(in(0), in(2), 1, DType::float32), centred(in(1), in(3), 0, DType::float32)},
              source->attributes);
}

Expr scaled_product(const Node& n, Builder& b, Expr (*multiply)(Expr, Expr, Expr, Expr)) {
  if (n.op == "com.microsoft:MatMulIntegerToFloat") {
    require(is_single(b.input(2)) && b.input(2).dtype() == DType::float32,
            "the left operand must have one float32 scale");
    const Expr sums = multiply(b.input(0), b.input(1), b.input(4), b.input(5));
    return plus(sums * (reshape(b.input(2), {}) * b.input(3)), b.input(6));
  }
  const Exprs left = b.op_with_outputs("DynamicQuantizeLinear", {b.input(0)}, 3);
  const Expr sums = multiply(left[0], b.input(1), left[2], b.input(3));
  return plus(sums * (left[1] * b.input(2)), b.input(4));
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

void add_integer_product_rules(Rules& rules) {
  constexpr std::string_view integer_product =
      "(uint8[N,3,300] x, uint8[300,2] W) => (y) <uint8 xz = {7}, uint8[2] wz = {3,200}> { y = MatMulInteger(x, W, xz, "
      "wz) }";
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
      .name = "cast-of-integer-product",
      .roots = "Cast",
      .kind = Rule::Kind::fusion,
      .identity = "MatMulInteger or ConvInteger, cast to float32, is the float product of the centred operands.",
      .fires = {"(uint8[N,300] x, uint8[300,2] W) => (y) <uint8 xz = {7}, uint8[2] wz = {3,200}> { "
                "p = MatMulInteger(x, W, xz, wz) y = Cast<to=1>(p) }",
                "(uint8[2,2,4] x, uint8[3,2,2] W) => (y) <uint8 xz = {7}> { p = ConvInteger<pads=[1,0]>(x, W, xz) y = "
                "Cast<to=1>(p) }"},
      .declines = {"(uint8[2,3] x, uint8[3,2] W) => (y) { p = MatMulInteger(x, W) y = Cast<to=7>(p) }"},
      .build = cast_of_integer_product,
  });
  const std::vector<std::string_view> scaled = {R"((uint8[N,4] x, uint8[4,2] W, float[2] C) => (y)
                   <float xs = {0.5}, uint8 xz = {3}, float[2] ws = {0.3,0.1}, uint8[2] wz = {2,1}> {
                   y = com.microsoft.MatMulIntegerToFloat(x, W, xs, ws, xz, wz, C) })",
                                                R"((float[N,4] x, uint8[4,2] W) => (y)
                   <float ws = {0.3}, uint8 wz = {2}> { y = com.microsoft.DynamicQuantizeMatMul(x, W, ws, wz) })"};
  rules.push_back({
      .name = "scaled-product-in-integers",
      .roots = "com.microsoft:MatMulIntegerToFloat com.microsoft:DynamicQuantizeMatMul",
      .identity = "Both are a MatMulInteger, scaled and shifted; the second quantizes its input first.",
      .fires = scaled,
      .build = [](const Node& n, Builder& b) -> Outcome { return scaled_product(n, b, integer_matmul); },
  });
  rules.push_back({
      .name = "scaled-product-in-floats",
      .roots = "com.microsoft:MatMulIntegerToFloat com.microsoft:DynamicQuantizeMatMul",
      .identity = "Both are a float MatMul of the centred operands, scaled and shifted.",
      .fires = scaled,
      .build = [](const Node& n, Builder& b) -> Outcome { return scaled_product(n, b, float_matmul); },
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

/// A float product that is scaled afterwards stays, since its scale can move ahead of it.
void adapt_integer_product_rules_to_float16(Rules& rules) {
  for (const std::string_view name : {"matmul-integer-as-float", "conv-integer-as-float"}) {
    replace_build(rules, name,
                  [](const Node&, Builder&) -> Outcome { return decline("float16 has no exact sums of bytes"); });
  }
}

}  // namespace onnxfit::layers
