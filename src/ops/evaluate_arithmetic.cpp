#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>

#include "ir/elements.hpp"
#include "ir/op_traits.hpp"
#include "ops/evaluators.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "ops/rearranged.hpp"

// Floats are computed in double and rounded once, which gives float32's own result for + - * / and sqrt.
namespace onnxfit {
namespace {

/// Elements that are converted at a time.
constexpr size_t chunk = 2048;

/// A unary operator ignores its second argument.
template <typename Number>
using Kernel = Number (*)(Number, Number);
template <typename Number>
using Kernels = std::map<std::string_view, Kernel<Number>>;

template <typename N>
Kernels<N> shared_kernels() {
  return {
      {"Cast", [](N a, N) { return a; }},
      {"Relu", [](N a, N) { return a < 0 ? 0 : a; }},
      {"Sign", [](N a, N) { return a > 0   ? 1
                                   : a < 0 ? -1
                                           : a; }},
      {"Equal", [](N a, N b) -> N { return a == b; }},
      {"Less", [](N a, N b) -> N { return a < b; }},
      {"LessOrEqual", [](N a, N b) -> N { return a <= b; }},
      {"Greater", [](N a, N b) -> N { return a > b; }},
      {"GreaterOrEqual", [](N a, N b) -> N { return a >= b; }},
      {"Min", [](N a, N b) { return std::isnan(b) ? b : std::min(a, b); }},
      {"Max", [](N a, N b) { return std::isnan(b) ? b : std::max(a, b); }},
  };
}

Kernels<double> float_kernels() {
  using N = double;
  Kernels<N> kernels = shared_kernels<N>();
  kernels.insert({
      {"Add", [](N a, N b) { return a + b; }},
      {"Sub", [](N a, N b) { return a - b; }},
      {"Mul", [](N a, N b) { return a * b; }},
      {"Div", [](N a, N b) { return a / b; }},
      {"Pow", [](N a, N b) { return std::pow(a, b); }},
      {"fmod", [](N a, N b) { return std::fmod(a, b); }},
      {"Neg", [](N a, N) { return -a; }},
      {"Abs", [](N a, N) { return std::abs(a); }},
      {"Reciprocal", [](N a, N) { return 1 / a; }},
      {"Sqrt", [](N a, N) { return std::sqrt(a); }},
      {"Exp", [](N a, N) { return std::exp(a); }},
      {"Log", [](N a, N) { return std::log(a); }},
      {"Sin", [](N a, N) { return std::sin(a); }},
      {"Cos", [](N a, N) { return std::cos(a); }},
      {"Tanh", [](N a, N) { return std::tanh(a); }},
      {"Erf", [](N a, N) { return std::erf(a); }},
      {"Sigmoid", [](N a, N) { return 1 / (1 + std::exp(-a)); }},
      {"Floor", [](N a, N) { return std::floor(a); }},
      {"Ceil", [](N a, N) { return std::ceil(a); }},
      {"Round", [](N a, N) { return std::nearbyint(a); }},
      {"IsNaN", [](N a, N) -> N { return std::isnan(a); }},
  });
  return kernels;
}

Kernels<int64_t> integer_kernels() {
  using N = int64_t;
  using Wrapping = uint64_t;
  Kernels<N> kernels = shared_kernels<N>();
  kernels.insert({
      {"Add", [](N a, N b) -> N { return Wrapping(a) + Wrapping(b); }},
      {"Sub", [](N a, N b) -> N { return Wrapping(a) - Wrapping(b); }},
      {"Mul", [](N a, N b) -> N { return Wrapping(a) * Wrapping(b); }},
      {"Div", [](N a, N b) -> N { return b == -1 ? N(-Wrapping(a)) : a / b; }},
      {"fmod", [](N a, N b) -> N { return b == -1 ? 0 : a % b; }},
      {"Mod", [](N a, N b) -> N { return b == -1 || a % b == 0 ? 0 : (a % b) + ((a < 0) != (b < 0) ? b : 0); }},
      {"Neg", [](N a, N) -> N { return -Wrapping(a); }},
      {"Abs", [](N a, N) -> N { return a < 0 ? N(-Wrapping(a)) : a; }},
      {"Not", [](N a, N) -> N { return a == 0; }},
      {"And", [](N a, N b) -> N { return a != 0 && b != 0; }},
      {"Or", [](N a, N b) -> N { return a != 0 || b != 0; }},
      {"Xor", [](N a, N b) -> N { return (a != 0) != (b != 0); }},
  });
  return kernels;
}

template <typename Number>
Kernel<Number> find_kernel(std::string_view name) {
  static const Kernels<Number> kernels = [] {
    if constexpr (std::is_integral_v<Number>) {
      return integer_kernels();
    } else {
      return float_kernels();
    }
  }();
  const auto found = kernels.find(name);
  return found == kernels.end() ? nullptr : found->second;
}

/// Reads `count` elements from `first` on. A byte holds two 4-bit elements, so `numbers` needs room for one more.
template <typename Number>
const Number* read_numbers(const PieceReader& read, DType dtype, size_t first, size_t count, Number* numbers) {
  const auto bits = static_cast<size_t>(bit_width(dtype));
  const size_t skipped = first * bits % 8 / bits;
  decode_elements(dtype, read(first * bits / 8, (((skipped + count) * bits) + 7) / 8), skipped + count, numbers);
  return numbers + skipped;
}

/// `fill` takes a reader of each operand, broadcast to `dims`, and computes `count` elements from `first` on.
template <typename Fill>
Tensor elementwise(const std::vector<Tensor>& operands, DType dtype, const Ints& dims, const Fill& fill) {
  const auto open = [=]() -> PieceReader {
    std::vector<PieceReader> readers;
    for (const Tensor& operand : operands) readers.push_back(broadcast_to(operand, dims).reader());
    return [=, piece = std::vector<std::byte>()](size_t offset, size_t size) mutable {
      const size_t width = bit_width(dtype) / 8;
      piece.resize(size);
      for (size_t done = 0; done < size; done += chunk * width) {
        fill(readers, (offset + done) / width, std::min(chunk, (size - done) / width), &piece[done]);
      }
      return piece.data();
    };
  };
  return Tensor::piecewise(dtype, dims, open, operands);
}

template <typename Number>
Tensor mapped(Kernel<Number> kernel, const std::vector<Tensor>& operands, DType dtype, const Ints& dims) {
  const auto fill = [=](const std::vector<PieceReader>& readers, size_t first, size_t count, std::byte* packed) {
    std::array<std::array<Number, chunk + 1>, 2> numbers;
    const Number* a = read_numbers(readers[0], operands[0].dtype(), first, count, numbers[0].data());
    const Number* b =
        readers.size() > 1 ? read_numbers(readers[1], operands[1].dtype(), first, count, numbers[1].data()) : a;
    for (size_t i = 0; i < count; ++i) numbers[0][i] = kernel(a[i], b[i]);
    encode_elements(dtype, numbers[0].data(), count, packed);
  };
  return elementwise(operands, dtype, dims, fill);
}

/// What most folded weights are, at the speed of memory.
Tensor float_product(const std::vector<Tensor>& operands, const Ints& dims) {
  const auto fill = [](const std::vector<PieceReader>& readers, size_t first, size_t count, std::byte* packed) {
    const std::byte* left = readers[0](first * 4, count * 4);
    const std::byte* right = readers[1](first * 4, count * 4);
    const auto multiply = [&]<typename Floats>(size_t at, Floats a) {
      Floats b{};
      std::memcpy(&a, left + (at * 4), sizeof(a));
      std::memcpy(&b, right + (at * 4), sizeof(b));
      a *= b;
      std::memcpy(packed + (at * 4), &a, sizeof(a));
    };
    using Four [[gnu::vector_size(16)]] = float;
    size_t at = 0;
    for (; at + 4 <= count; at += 4) multiply(at, Four{});
    for (; at < count; ++at) multiply(at, 0.0F);
  };
  return elementwise(operands, DType::float32, dims, fill);
}

/// Each output element is `kernel` folded over its inputs.
template <typename Number>
Tensor reduced(Kernel<Number> kernel, const Tensor& source, const Ints& axes, const Ints& dims, bool mean) {
  const auto compute = [=] {
    const Strides original = row_major(source.dims());
    Ints order;
    Strides layout;
    for (const bool inner : {false, true}) {
      for (int64_t axis = 0; axis < source.rank(); ++axis) {
        if (std::ranges::binary_search(axes, axis) != inner) continue;
        order.push_back(source.dims()[axis]);
        layout.strides.push_back(original.strides[axis]);
      }
    }
    const PieceReader rows = rearranged(source, order, layout).reader();
    const size_t width = bit_width(source.dtype()) / 8;
    std::vector<Number> row(source.size() / element_count(dims));
    std::vector<std::byte> result(byte_size(source.dtype(), dims));
    for (size_t at = 0; at < result.size(); at += width) {
      decode_elements(source.dtype(), rows(at * row.size(), width * row.size()), row.size(), row.data());
      Number total = row[0];
      for (size_t i = 1; i < row.size(); ++i) total = kernel(total, row[i]);
      if (mean) total /= static_cast<Number>(row.size());
      encode_elements(source.dtype(), &total, 1, &result[at]);
    }
    return Bytes::owning(std::move(result));
  };
  return Tensor::lazy(source.dtype(), dims, compute, {&source, 1});
}

Tensor selected(const std::vector<Tensor>& operands, const Ints& dims) {
  const DType dtype = operands[1].dtype();
  const size_t width = bit_width(dtype) / 8;
  const auto fill = [=](const std::vector<PieceReader>& readers, size_t first, size_t count, std::byte* packed) {
    const std::byte* condition = readers[0](first, count);
    const std::byte* yes = readers[1](first * width, count * width);
    const std::byte* no = readers[2](first * width, count * width);
    for (size_t i = 0; i < count; ++i) {
      std::copy_n((condition[i] != std::byte{0} ? yes : no) + (i * width), width, packed + (i * width));
    }
  };
  return elementwise(operands, dtype, dims, fill);
}

Tensor counted(const Tensor& start, const Tensor& delta, const Ints& dims) {
  const auto compute = [=] {
    if (is_integer(start.dtype())) {
      Ints values(dims[0], start.ints()[0]);
      const int64_t step = delta.ints()[0];
      for (size_t i = 1; i < values.size(); ++i) values[i] = values[i - 1] + step;
      return Tensor::from_ints(start.dtype(), dims, values).bytes();
    }
    std::vector<double> values(dims[0], start.doubles()[0]);
    const double step = delta.doubles()[0];
    for (size_t i = 1; i < values.size(); ++i) values[i] += static_cast<double>(i) * step;
    return Tensor::from_doubles(start.dtype(), dims, values).bytes();
  };
  return Tensor::lazy(start.dtype(), dims, compute);
}

template <typename Number>
std::optional<Tensor> computed(const Node& node, const std::vector<Tensor>& operands, const Ints& dims) {
  if (is_reduction(node)) {
    static const std::map<std::string_view, std::string_view> steps = {
        {"ReduceSum", "Add"}, {"ReduceMean", "Add"}, {"ReduceProd", "Mul"}, {"ReduceMin", "Min"}, {"ReduceMax", "Max"}};
    const auto step = steps.find(node.op.name());
    if (step == steps.end() || operands[0].size() == 0) return std::nullopt;
    return reduced(find_kernel<Number>(step->second), operands[0], *reduced_axes(node), dims, node.op == "ReduceMean");
  }
  const Kernel<Number> kernel =
      find_kernel<Number>(node.int_attr("fmod", 0) != 0 ? "fmod" : std::string_view(node.op.name()));
  if (!kernel || operands.size() != (is_unary_elementwise(node) ? 1 : 2)) return std::nullopt;
  if (std::is_integral_v<Number> && node.is_any("Div Mod")) {
    const std::optional<Ints> divisors = known_ints(node.input(1));
    if (!divisors || std::ranges::count(*divisors, 0) > 0) return std::nullopt;
  }
  if (node.op == "Mul" && node.output()->dtype() == DType::float32) return float_product(operands, dims);
  return mapped(kernel, operands, node.output()->dtype(), dims);
}

}  // namespace

std::optional<Tensor> evaluate_arithmetic(const Node& node) {
  const bool covered = is_unary_elementwise(node) || is_broadcasting(node) || is_reduction(node) || node.op == "Range";
  if (!covered || !is_arithmetic(node.output()->dtype())) return std::nullopt;
  std::vector<Tensor> operands;
  for (const Value* input : node.inputs()) {
    if (!input) continue;
    const bool is_nibbles = node.op == "Cast" && (input->dtype() == DType::int4 || input->dtype() == DType::uint4);
    // The upper half of uint64 has no place in int64_t.
    if ((!is_arithmetic(input->dtype()) && !is_nibbles) || input->dtype() == DType::uint64) return std::nullopt;
    operands.push_back(*input->known);
  }
  const Ints dims = *node.output()->dims();
  if (node.op == "Where")
    return node.input(0)->dtype() == DType::boolean ? std::optional(selected(operands, dims)) : std::nullopt;
  if (node.op == "Range") return counted(operands[0], operands[2], dims);
  return is_float(operands[0].dtype()) ? computed<double>(node, operands, dims)
                                       : computed<int64_t>(node, operands, dims);
}

}  // namespace onnxfit
