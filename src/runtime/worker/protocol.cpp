#include "runtime/worker/protocol.hpp"

#include <algorithm>
#include <memory>
#include <utility>

namespace onnxfit::worker {
namespace {

constexpr size_t buffer_bytes = size_t{64} << 10U;
constexpr size_t piece_bytes = size_t{1} << 20U;
/// Some of ONNX Runtime's kernels read a little past the end.
constexpr size_t padding = 64;

}  // namespace

void Channel::put(const std::string& text) {
  put(text.size());
  put_bytes(std::as_bytes(std::span(text)));
}

void Channel::get(std::string& text) {
  text.resize(read<size_t>());
  get_bytes(std::as_writable_bytes(std::span(text)));
}

void Channel::put(const Tensor& tensor) {
  write(tensor.dtype(), tensor.dims());
  if (tensor.dtype() == DType::string) return put(tensor.strings());
  const PieceReader piece = tensor.reader();
  for (size_t start = 0; start < tensor.byte_size(); start += piece_bytes) {
    const size_t length = std::min(piece_bytes, tensor.byte_size() - start);
    put_bytes({piece(start, length), length});
  }
}

void Channel::get(Tensor& tensor) {
  const auto dtype = read<DType>();
  auto dims = read<Ints>();
  if (dtype == DType::string) {
    tensor = Tensor::from_strings(std::move(dims), read<Strings>());
    return;
  }
  const size_t size = byte_size(dtype, dims);
  const std::shared_ptr<std::byte[]> elements = std::make_unique_for_overwrite<std::byte[]>(size + padding);
  get_bytes({elements.get(), size});
  tensor = {dtype, std::move(dims), Bytes{elements, elements.get(), size}};
}

void Channel::flush() {
  pipe_.send(unsent_);
  unsent_.clear();
}

void Channel::put_bytes(std::span<const std::byte> data) {
  if (unsent_.size() + data.size() > buffer_bytes) flush();
  if (data.size() > buffer_bytes) {
    pipe_.send(data);
  } else {
    unsent_.insert(unsent_.end(), data.begin(), data.end());
  }
}

void Channel::get_bytes(std::span<std::byte> data) {
  flush();
  while (!data.empty()) {
    size_t count = std::min(data.size(), unread_.size());
    if (count > 0) {
      std::ranges::copy(unread_.first(count), data.begin());
      unread_ = unread_.subspan(count);
    } else if (data.size() >= buffer_bytes) {
      count = pipe_.receive(data, deadline);
    } else {
      received_.resize(buffer_bytes);
      unread_ = std::span(received_).first(pipe_.receive(received_, deadline));
    }
    data = data.subspan(count);
  }
}

}  // namespace onnxfit::worker
