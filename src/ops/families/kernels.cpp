// Runs the records' kernels over lazy tensors.
#include <cstring>

#include "ir/elements.hpp"
#include "ops/families/family.hpp"
#include "ops/strided.hpp"

namespace onnxfit::families {
namespace {

/// Elements that are converted at a time.
constexpr size_t chunk = 2048;

template <typename Number>
using Kernel = Number (*)(Number, Number);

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
    Ints perm = iota(0, source.rank());
    std::ranges::stable_partition(perm, [&](int64_t axis) { return !std::ranges::binary_search(axes, axis); });
    Ints order;
    for (const int64_t axis : perm) order.push_back(source.dims()[axis]);
    const PieceReader rows = rearranged(source, order, permuted_layout(source.dims(), perm)).reader();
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

/// The operands that are present. None if one, or the result, is of a type that kernels do not take.
std::vector<Tensor> numeric_operands(const Node& node) {
  if (!is_arithmetic(node.output()->dtype())) return {};
  std::vector<Tensor> operands;
  for (const Value* input : node.inputs()) {
    if (!input) continue;
    const bool is_nibbles = has(node, Trait::cast) && (input->dtype() == DType::int4 || input->dtype() == DType::uint4);
    // The upper half of uint64 has no place in int64_t.
    if ((!is_arithmetic(input->dtype()) && !is_nibbles) || input->dtype() == DType::uint64) return {};
    operands.push_back(*input->known);
  }
  return operands;
}

/// Calls `compute` with the kernel for the first operand's type, if there is one.
template <typename Compute>
Results with_kernel(Kernels kernels, const Tensor& first, const Compute& compute) {
  if (is_float(first.dtype())) return kernels.real ? Results(std::vector{compute(kernels.real)}) : std::nullopt;
  return kernels.integer ? Results(std::vector{compute(kernels.integer)}) : std::nullopt;
}

}  // namespace

Results evaluate_with(const Node& node, Kernels kernels) {
  const std::vector<Tensor> operands = numeric_operands(node);
  if (operands.size() != (is_unary_elementwise(node) ? 1 : 2)) return std::nullopt;
  if (role_of(node, 1) == Role::divisor && !is_float(operands[0].dtype())) {
    const std::optional<Ints> divisors = known_ints(node.input(1));
    if (!divisors || std::ranges::count(*divisors, 0) > 0) return std::nullopt;
  }
  const Value& result = *node.output();
  return with_kernel(kernels, operands[0],
                     [&](auto each) { return mapped(each, operands, result.dtype(), *result.dims()); });
}

Results evaluate_product(const Node& node) {
  if (node.output()->dtype() != DType::float32) return evaluate_elementwise(node);
  return std::vector{float_product(numeric_operands(node), *node.output()->dims())};
}

Results evaluate_choice(const Node& node) {
  const std::vector<Tensor> operands = numeric_operands(node);
  if (operands.empty() || operands[0].dtype() != DType::boolean) return std::nullopt;
  return std::vector{selected(operands, *node.output()->dims())};
}

Results evaluate_reduction(const Node& node, Kernels step, bool takes_mean) {
  const std::vector<Tensor> operands = numeric_operands(node);
  if (operands.empty() || operands[0].size() == 0) return std::nullopt;
  return with_kernel(step, operands[0], [&](auto each) {
    return reduced(each, operands[0], *reduced_axes(node), *node.output()->dims(), takes_mean);
  });
}

}  // namespace onnxfit::families
