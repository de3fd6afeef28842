#include "io/stacks.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace onnxfit {

Tensor stacked(const Tensor& first, size_t count, std::function<Tensor(size_t)> load) {
  Ints dims = first.dims();
  dims.insert(dims.begin(), static_cast<int64_t>(count));
  const auto open = [load = std::move(load), length = first.byte_size()]() -> PieceReader {
    return [=, current = SIZE_MAX, sample = Bytes(), piece = std::vector<std::byte>()](size_t offset,
                                                                                       size_t size) mutable {
      for (piece.clear(); piece.size() < size;) {
        const size_t at = offset + piece.size();
        if (std::exchange(current, at / length) != at / length) sample = load(current).bytes();
        if (sample.size != length) fail("a sample changed while it was in use");
        const std::byte* begin = sample.data + (at % length);
        piece.insert(piece.end(), begin, begin + std::min(length - (at % length), size - piece.size()));
      }
      return static_cast<const std::byte*>(piece.data());
    };
  };
  return Tensor::piecewise(first.dtype(), std::move(dims), open, {});
}

Tensor sample_of(const Tensor& stack, const Ints& dims, size_t index) {
  const auto open = [stack, start = index * byte_size(stack.dtype(), dims)]() -> PieceReader {
    return [start, read = stack.reader()](size_t offset, size_t size) { return read(start + offset, size); };
  };
  return Tensor::piecewise(stack.dtype(), dims, open, {});
}

Tensor loaded(const Tensor& tensor) {
  if (tensor.dtype() == DType::string || tensor.size() == 0) return tensor;
  constexpr size_t piece = size_t{256} << 10U;
  const PieceReader read = tensor.reader();
  std::vector<std::byte> all(tensor.byte_size());
  for (size_t at = 0; at < all.size(); at += piece) {
    const size_t size = std::min(piece, all.size() - at);
    std::copy_n(read(at, size), size, &all[at]);
  }
  return {tensor.dtype(), tensor.dims(), Bytes::owning(std::move(all))};
}

}  // namespace onnxfit
