#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "onnxfit/error.hpp"

namespace onnxfit {

class Tensor;

/// NumPy's name for a C++ element type.
template <typename T>
constexpr std::string_view element_type() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<T, bool>) return "bool";
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "float32" : "float64";
  if (sizeof(T) == 1) return std::is_signed_v<T> ? "int8" : "uint8";
  if (sizeof(T) == 2) return std::is_signed_v<T> ? "int16" : "uint16";
  if (sizeof(T) == 4) return std::is_signed_v<T> ? "int32" : "uint32";
  return std::is_signed_v<T> ? "int64" : "uint64";
}

/// An immutable array in row-major order. Copies share the elements. Misuse throws `Error`.
class Array {
 public:
  /// An empty float32 vector.
  Array();
  /// Takes over a vector of numbers.
  template <typename T>
  Array(std::vector<int64_t> shape, std::vector<T> values) {
    const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    *this = Array(element_type<T>(), std::move(shape), std::as_bytes(std::span(*owner)), owner);
  }
  Array(std::vector<int64_t> shape, std::vector<std::string> values);
  /// Shares `bytes`, which `owner` keeps alive and nobody changes. Without an owner they are copied.
  Array(std::string_view type, std::vector<int64_t> shape, std::span<const std::byte> bytes,
        std::shared_ptr<const void> owner = nullptr);

  /// NumPy's spelling, such as "float32", or "string".
  [[nodiscard]] std::string_view type() const;
  [[nodiscard]] const std::vector<int64_t>& shape() const;

  /// The elements, valid while a copy of this array lives.
  [[nodiscard]] std::span<const std::byte> bytes() const;
  template <typename T>
  [[nodiscard]] std::span<const T> values() const {
    const auto raw = bytes_of(element_type<T>());
    return {reinterpret_cast<const T*>(raw.data()), raw.size() / sizeof(T)};
  }
  [[nodiscard]] const std::vector<std::string>& strings() const;

 private:
  friend Array to_array(const Tensor& tensor);
  friend const Tensor& to_tensor(const Array& array);
  explicit Array(std::shared_ptr<const Tensor> tensor) : tensor_(std::move(tensor)) {}
  [[nodiscard]] std::span<const std::byte> bytes_of(std::string_view wanted) const;

  std::shared_ptr<const Tensor> tensor_;
};

/// Arrays by tensor name.
using Arrays = std::map<std::string, Array>;

}  // namespace onnxfit
