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

void Channel::write_number(uint64_t number) { write(std::as_bytes(std::span(&number, 1))); }

void Channel::write_text(std::string_view text) {
  write_number(text.size());
  write(std::as_bytes(std::span(text)));
}

void Channel::write_tensor(const Tensor& tensor) {
  write_number(static_cast<uint64_t>(tensor.dtype()));
  write_number(tensor.dims().size());
  write(std::as_bytes(std::span(tensor.dims())));
  if (tensor.dtype() == DType::string) {
    for (const std::string& text : tensor.strings()) write_text(text);
    return;
  }
  const PieceReader piece = tensor.reader();
  for (size_t start = 0; start < tensor.byte_size(); start += piece_bytes) {
    const size_t length = std::min(piece_bytes, tensor.byte_size() - start);
    write({piece(start, length), length});
  }
}

void Channel::write_tensors(const NamedTensors& tensors) {
  write_number(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    write_text(name);
    write_tensor(tensor);
  }
}

void Channel::write_options(const SessionOptions& options) {
  write_number(options.threads);
  for (const bool flag : {options.optimize, options.must_know_placement}) write_number(flag ? 1 : 0);
  for (const std::string* text : {&options.provider, &options.library, &options.provider_library}) write_text(*text);
  for (const ProviderOptions* table : {&options.provider_options, &options.emulator_options}) {
    write_number(table->size());
    for (const auto& [key, value] : *table) {
      write_text(key);
      write_text(value);
    }
  }
}

void Channel::write_placement(const Placement& placement) {
  write_number(placement.without_chip ? 1 : 0);
  write_number(placement.cpu_nodes.size());
  for (const std::string& node : placement.cpu_nodes) write_text(node);
}

void Channel::flush() {
  socket_.send(unsent_);
  unsent_.clear();
}

void Channel::write(std::span<const std::byte> data) {
  if (unsent_.size() + data.size() > buffer_bytes) flush();
  if (data.size() > buffer_bytes) {
    socket_.send(data);
  } else {
    unsent_.insert(unsent_.end(), data.begin(), data.end());
  }
}

uint64_t Channel::read_number() {
  uint64_t number = 0;
  read(std::as_writable_bytes(std::span(&number, 1)));
  return number;
}

std::string Channel::read_text() {
  std::string text(read_number(), '\0');
  read(std::as_writable_bytes(std::span(text)));
  return text;
}

Tensor Channel::read_tensor() {
  const DType dtype = dtype_from_onnx(static_cast<int64_t>(read_number()));
  Ints dims(read_number());
  read(std::as_writable_bytes(std::span(dims)));
  if (dtype == DType::string) {
    std::vector<std::string> texts(static_cast<size_t>(element_count(dims)));
    for (std::string& text : texts) text = read_text();
    return Tensor::from_strings(std::move(dims), std::move(texts));
  }
  const size_t size = byte_size(dtype, dims);
  const std::shared_ptr<std::byte[]> elements = std::make_unique_for_overwrite<std::byte[]>(size + padding);
  read({elements.get(), size});
  return {dtype, std::move(dims), Bytes{elements, elements.get(), size}};
}

NamedTensors Channel::read_tensors() {
  NamedTensors tensors;
  for (uint64_t count = read_number(); count > 0; --count) {
    std::string name = read_text();
    tensors.emplace(std::move(name), read_tensor());
  }
  return tensors;
}

SessionOptions Channel::read_options() {
  SessionOptions options{.threads = static_cast<int>(read_number())};
  for (bool* flag : {&options.optimize, &options.must_know_placement}) *flag = read_number() != 0;
  for (std::string* text : {&options.provider, &options.library, &options.provider_library}) *text = read_text();
  for (ProviderOptions* table : {&options.provider_options, &options.emulator_options}) {
    for (uint64_t count = read_number(); count > 0; --count) {
      std::string key = read_text();
      table->emplace(std::move(key), read_text());
    }
  }
  return options;
}

Placement Channel::read_placement() {
  Placement placement{.without_chip = read_number() != 0};
  placement.cpu_nodes.resize(read_number());
  for (std::string& node : placement.cpu_nodes) node = read_text();
  return placement;
}

void Channel::read(std::span<std::byte> data) {
  flush();
  while (!data.empty()) {
    size_t count = std::min(data.size(), unread_.size());
    if (count > 0) {
      std::ranges::copy(unread_.first(count), data.begin());
      unread_ = unread_.subspan(count);
    } else if (data.size() >= buffer_bytes) {
      count = socket_.receive(data, deadline);
    } else {
      received_.resize(buffer_bytes);
      unread_ = std::span(received_).first(socket_.receive(received_, deadline));
    }
    data = data.subspan(count);
  }
}

}  // namespace onnxfit::worker
