#include "ir/tensor.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <stdexcept>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "ir/elements.hpp"
#include "platform/files.hpp"

namespace onnxfit {
namespace {

/// Computed tensors are kept up to this total, and beyond it computed again when needed.
constexpr size_t cache_budget = size_t{128} << 20U;
constexpr double longest_lazy_chain = 48;
constexpr size_t worth_releasing = size_t{1} << 20U;
/// Fits the processor's cache.
constexpr size_t piece_bytes = size_t{256} << 10U;

std::atomic<size_t> cached_bytes = 0;
std::atomic<uint64_t> storage_count = 0;

template <typename Number>
Tensor encode(DType dtype, Ints dims, std::span<const Number> values) {
  if (element_count(dims) != std::ssize(values)) {
    fail("{} cannot fill the shape {}", count_of(values.size(), "element"), list_text(dims));
  }
  std::vector<std::byte> packed(byte_size(dtype, dims));
  encode_elements(dtype, values.data(), values.size(), packed.data());
  return {dtype, std::move(dims), Bytes::owning(std::move(packed))};
}

template <typename Number>
std::vector<Number> decode(const Tensor& tensor) {
  const Bytes packed = tensor.bytes();
  std::vector<Number> numbers(static_cast<size_t>(tensor.size()));
  decode_elements(tensor.dtype(), packed.data, numbers.size(), numbers.data());
  return numbers;
}

/// Reads a mapping, and gives its pages back whenever many have been touched.
class Window {
 public:
  explicit Window(Bytes whole) : whole_(std::move(whole)) {}
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() { whole_.release_pages(); }

  const std::byte* read(size_t offset, size_t size) {
    // The system may map this much around one byte.
    constexpr size_t huge_page = size_t{2} << 20U;
    constexpr size_t most_pages = 48;
    if (touched_.size() > most_pages) {
      whole_.release_pages();
      touched_.clear();
    }
    for (size_t page = offset / huge_page; page * huge_page < offset + size; ++page) touched_.insert(page);
    return whole_.data + offset;
  }

 private:
  Bytes whole_;
  std::unordered_set<size_t> touched_;
};

}  // namespace

Bytes Bytes::owning(std::vector<std::byte> buffer) {
  auto shared = std::make_shared<const std::vector<std::byte>>(std::move(buffer));
  return {.owner = shared, .data = shared->data(), .size = shared->size()};
}

void Bytes::release_pages() const {
  if (mapped && size > 0) drop_pages(data, size);
}

struct Tensor::Storage {
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() { cached_bytes -= charged; }

  const uint64_t id = ++storage_count;
  Bytes bytes;
  std::vector<std::string> strings;

  // Set while the elements are still to be computed.
  std::mutex mutex;
  std::function<Bytes()> compute;
  std::function<PieceReader()> open;
  std::vector<Tensor> sources;
  /// The steps that lead to an element. A source that is read twice counts twice, as it may be computed twice.
  std::atomic<double> chain_length = 0;
  size_t charged = 0;
};

Tensor::Tensor() : Tensor(DType::float32, {0}, Bytes{}) {}

Tensor::Tensor(DType dtype, Ints dims, std::shared_ptr<Storage> storage)
    : dtype_(dtype), dims_(std::move(dims)), size_(element_count(dims_)), storage_(std::move(storage)) {}

Tensor::Tensor(DType dtype, Ints dims, Bytes bytes) : Tensor(dtype, std::move(dims), std::make_shared<Storage>()) {
  if (bit_width(dtype) == 0) fail("{} elements have no raw form", dtype_name(dtype));
  if (bytes.size != byte_size()) {
    fail("{}{} takes {} bytes, but has {}", dtype_name(dtype), list_text(dims_), byte_size(), bytes.size);
  }
  storage_->bytes = std::move(bytes);
}

Tensor Tensor::from_doubles(DType dtype, Ints dims, std::span<const double> values) {
  return encode(dtype, std::move(dims), values);
}

Tensor Tensor::from_ints(DType dtype, Ints dims, std::span<const int64_t> values) {
  return encode(dtype, std::move(dims), values);
}

Tensor Tensor::from_floats(Ints dims, std::span<const float> values) {
  return encode(DType::float32, std::move(dims), values);
}

Tensor Tensor::from_strings(Ints dims, std::vector<std::string> values) {
  Tensor tensor(DType::string, std::move(dims), std::make_shared<Storage>());
  if (tensor.size() != std::ssize(values)) {
    fail("{} cannot fill the shape {}", count_of(values.size(), "string"), list_text(tensor.dims()));
  }
  tensor.storage_->strings = std::move(values);
  return tensor;
}

Tensor Tensor::scalar(DType dtype, double value) { return from_doubles(dtype, {}, {&value, 1}); }

Tensor Tensor::vector(std::span<const int64_t> values) { return from_ints(DType::int64, {std::ssize(values)}, values); }

Tensor Tensor::lazy(DType dtype, Ints dims, std::function<Bytes()> compute, std::span<const Tensor> sources) {
  Tensor tensor(dtype, std::move(dims), std::make_shared<Storage>());
  Storage& storage = *tensor.storage_;
  storage.compute = std::move(compute);
  storage.sources.assign(sources.begin(), sources.end());
  double longest = 0;
  double total = 0;
  for (const Tensor& source : sources) {
    const double length = source.storage_->chain_length;
    longest = std::max(longest, length);
    total += source.size() < tensor.size() ? length * source.size() / tensor.size() : length;
  }
  storage.chain_length = std::max(longest, total) + 1;
  return storage.chain_length <= longest_lazy_chain ? tensor : Tensor(dtype, tensor.dims(), tensor.bytes());
}

Tensor Tensor::piecewise(DType dtype, Ints dims, const std::function<PieceReader()>& open,
                         std::span<const Tensor> sources) {
  const auto compute = [open, size = onnxfit::byte_size(dtype, dims)] {
    const PieceReader read = open();
    std::vector<std::byte> whole;
    whole.reserve(size);
    while (whole.size() < size) {
      const size_t length = std::min(piece_bytes, size - whole.size());
      const std::byte* piece = read(whole.size(), length);
      whole.insert(whole.end(), piece, piece + length);
    }
    return Bytes::owning(std::move(whole));
  };
  Tensor tensor = lazy(dtype, std::move(dims), compute, sources);
  if (tensor.storage_->compute) tensor.storage_->open = open;
  return tensor;
}

size_t Tensor::byte_size() const {
  if (dtype_ != DType::string) return onnxfit::byte_size(dtype_, dims_);
  size_t total = 0;
  for (const std::string& text : strings()) total += text.size();
  return total;
}

Bytes Tensor::bytes() const {
  if (dtype_ == DType::string) fail("strings are used where numbers are needed");
  Storage& storage = *storage_;
  const std::scoped_lock lock(storage.mutex);
  if (!storage.compute) return storage.bytes;

  if (byte_size() > limits::folded_bytes) {
    throw LimitError(fmt::format("a computed constant {}{} passes the limit of {} GB on folded size",
                                 dtype_name(dtype_), list_text(dims_), limits::folded_bytes >> 30U));
  }
  Bytes computed = storage.compute();
  if (computed.size != byte_size()) throw std::logic_error("a lazy tensor came out at the wrong size");
  for (const Tensor& source : storage.sources) {
    const std::scoped_lock source_lock(source.storage_->mutex);
    if (source.storage_->bytes.size >= worth_releasing) source.storage_->bytes.release_pages();
  }
  if (is_small() || cached_bytes + computed.size <= cache_budget) {
    cached_bytes += storage.charged = computed.size;
    storage.bytes = computed;
    storage.compute = nullptr;
    storage.open = nullptr;
    storage.sources.clear();
    storage.chain_length = 0;
  }
  return computed;
}

PieceReader Tensor::reader() const {
  if (byte_size() > piece_bytes) {
    const std::scoped_lock lock(storage_->mutex);
    if (storage_->open) return storage_->open();
    if (storage_->bytes.mapped) {
      return [window = std::make_shared<Window>(storage_->bytes)](size_t offset, size_t size) {
        return window->read(offset, size);
      };
    }
  }
  return [whole = bytes()](size_t offset, size_t) { return whole.data + offset; };
}

std::vector<double> Tensor::doubles() const { return decode<double>(*this); }
std::vector<float> Tensor::floats() const { return decode<float>(*this); }
Ints Tensor::ints() const { return decode<int64_t>(*this); }
const std::vector<std::string>& Tensor::strings() const { return storage_->strings; }

Tensor Tensor::reshaped(Ints dims) const {
  Tensor result(dtype_, std::move(dims), storage_);
  if (result.size_ != size_) fail("the shape {} cannot become {}", list_text(dims_), list_text(result.dims_));
  return result;
}

std::string Tensor::key() const {
  std::string key = static_cast<char>(dtype_) + list_text(dims_);
  if (!is_small() || dtype_ == DType::string) return key + '#' + std::to_string(storage_->id) + ';';
  const Bytes packed = bytes();
  if (packed.size > 0) key.append(reinterpret_cast<const char*>(packed.data), packed.size);
  return key;
}

size_t byte_size(DType dtype, std::span<const int64_t> dims) {
  int64_t bits = 0;
  if (__builtin_mul_overflow(element_count(dims), bit_width(dtype), &bits)) {
    fail("the shape {} has too many elements", list_text(dims));
  }
  return (static_cast<size_t>(bits) + 7) / 8;
}

}  // namespace onnxfit
