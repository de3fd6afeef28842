#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/dim.hpp"
#include "ir/dtype.hpp"

namespace onnxfit {

/// Read-only memory, valid while this handle lives. Mapped data may be unaligned.
struct Bytes {
  std::shared_ptr<const void> owner;
  const std::byte* data = nullptr;
  size_t size = 0;
  /// Part of a file mapping, whose pages may be dropped and read again.
  bool mapped = false;

  static Bytes owning(std::vector<std::byte> buffer);
  /// Gives a mapping's pages back after a pass over them, which keeps resident memory flat.
  void release_pages() const;
};

/// Gives `size` bytes of a tensor from `offset` on, valid until the next call. Both fall between elements.
using PieceReader = std::function<const std::byte*(size_t offset, size_t size)>;

/// An immutable array in row-major order, cheap to copy. Its type and shape never need I/O:
/// the elements are in memory, in a mapped file, or computed when someone asks for them.
class Tensor {
 public:
  /// An empty float32 vector.
  Tensor();
  /// Little-endian elements, packed as in ONNX's raw_data. Throws `Error` if the size is off.
  Tensor(DType dtype, Ints dims, Bytes bytes);

  /// These convert the values to an arithmetic `dtype`.
  static Tensor from_doubles(DType dtype, Ints dims, std::span<const double> values);
  static Tensor from_ints(DType dtype, Ints dims, std::span<const int64_t> values);
  static Tensor from_floats(Ints dims, std::span<const float> values);
  static Tensor from_strings(Ints dims, std::vector<std::string> values);
  static Tensor scalar(DType dtype, double value);
  /// An int64 vector.
  static Tensor vector(std::span<const int64_t> values);

  /// Runs `compute` when the elements are needed, perhaps more than once. `sources` are the
  /// tensors that it reads: a long chain is cut short by computing at once.
  static Tensor lazy(DType dtype, Ints dims, std::function<Bytes()> compute, std::span<const Tensor> sources = {});
  /// A lazy tensor of which any piece can be computed without the rest, by a reader that `open` makes.
  static Tensor piecewise(DType dtype, Ints dims, const std::function<PieceReader()>& open,
                          std::span<const Tensor> sources);

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Ints& dims() const { return dims_; }
  [[nodiscard]] int64_t rank() const { return static_cast<int64_t>(dims_.size()); }
  /// The number of elements.
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] size_t byte_size() const;

  /// Not for strings.
  [[nodiscard]] Bytes bytes() const;
  /// For a pass over weights in little memory: a mapped or piecewise tensor is never resident as a whole.
  [[nodiscard]] PieceReader reader() const;
  /// Converted copies, for arithmetic types and 4-bit integers.
  [[nodiscard]] std::vector<double> doubles() const;
  [[nodiscard]] std::vector<float> floats() const;
  [[nodiscard]] Ints ints() const;
  [[nodiscard]] const std::vector<std::string>& strings() const;

  /// The same elements in another shape.
  [[nodiscard]] Tensor reshaped(Ints dims) const;

  /// Equal keys mean equal tensors. Small tensors compare by content and large ones by identity.
  [[nodiscard]] std::string key() const;
  /// Few enough elements to read freely, like shapes, axes and scales.
  [[nodiscard]] bool is_small() const { return size_ <= 64; }

 private:
  struct Storage;
  Tensor(DType dtype, Ints dims, std::shared_ptr<Storage> storage);

  DType dtype_;
  Ints dims_;
  int64_t size_;
  std::shared_ptr<Storage> storage_;
};

/// The size of packed elements. Throws `Error` on overflow.
size_t byte_size(DType dtype, std::span<const int64_t> dims);

}  // namespace onnxfit
