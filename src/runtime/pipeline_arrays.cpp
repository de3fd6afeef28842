#include "runtime/pipeline_arrays.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

Bytes copy_of(const std::byte* data, size_t size) { return Bytes::owning(std::vector<std::byte>(data, data + size)); }

/// An array hands out typed pointers, so its elements must be aligned and stay where they are.
Tensor settled(DType dtype, Ints dims, Bytes bytes) {
  const auto alignment = static_cast<uintptr_t>(std::max(bit_width(dtype) / 8, 1));
  if (reinterpret_cast<uintptr_t>(bytes.data) % alignment != 0) bytes = copy_of(bytes.data, bytes.size);
  return {dtype, std::move(dims), std::move(bytes)};
}

}  // namespace

Array::Array() : tensor_(std::make_shared<const Tensor>()) {}

Array::Array(std::vector<int64_t> shape, std::vector<std::string> values) {
  if (element_count(shape) != std::ssize(values)) {
    fail("an array of shape {} cannot hold {}", list_text(shape), count_of(values.size(), "string"));
  }
  tensor_ = std::make_shared<const Tensor>(Tensor::from_strings(std::move(shape), std::move(values)));
}

Array::Array(std::string_view type, std::vector<int64_t> shape, std::span<const std::byte> bytes,
             std::shared_ptr<const void> owner) {
  const std::optional<DType> dtype = parse_dtype(type);
  if (!dtype || bit_width(*dtype) == 0) fail("{} is not a type of numbers, such as 'float32'", in_quotes(type));
  if (const size_t needed = byte_size(*dtype, shape); needed != bytes.size()) {
    fail("an array of {}{} takes {} bytes, not {}", type, list_text(shape), needed, bytes.size());
  }
  Bytes held = owner ? Bytes{std::move(owner), bytes.data(), bytes.size()} : copy_of(bytes.data(), bytes.size());
  tensor_ = std::make_shared<const Tensor>(settled(*dtype, std::move(shape), std::move(held)));
}

std::string_view Array::type() const { return dtype_name(tensor_->dtype()); }

const std::vector<int64_t>& Array::shape() const { return tensor_->dims(); }

std::span<const std::byte> Array::bytes() const {
  if (tensor_->dtype() == DType::string) fail("the array holds strings, not numbers");
  const Bytes held = tensor_->bytes();
  return {held.data, held.size};
}

std::span<const std::byte> Array::bytes_of(std::string_view wanted) const {
  if (type() != wanted) fail("the array holds {}, not {}", type(), wanted);
  return bytes();
}

const std::vector<std::string>& Array::strings() const {
  if (tensor_->dtype() != DType::string) fail("the array holds {}, not strings", type());
  return tensor_->strings();
}

Array to_array(const Tensor& tensor) {
  const bool text = tensor.dtype() == DType::string;
  return Array(std::make_shared<const Tensor>(text ? tensor : settled(tensor.dtype(), tensor.dims(), tensor.bytes())));
}

const Tensor& to_tensor(const Array& array) { return *array.tensor_; }

Arrays to_arrays(const NamedTensors& tensors) {
  Arrays arrays;
  for (const auto& [name, tensor] : tensors) arrays.emplace(name, to_array(tensor));
  return arrays;
}

NamedTensors to_tensors(const Arrays& arrays) {
  NamedTensors tensors;
  for (const auto& [name, array] : arrays) tensors.emplace(name, to_tensor(array));
  return tensors;
}

}  // namespace onnxfit
