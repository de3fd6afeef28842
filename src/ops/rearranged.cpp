#include "ops/strided.hpp"

#include <algorithm>
#include <memory>
#include <numeric>

#include "base/progress.hpp"

namespace onnxfit {
namespace {

/// A source up to this size is read whole.
constexpr size_t small_bytes = size_t{256} << 10U;
/// A block of a transposition takes a pass over all of its source, so blocks are large.
constexpr size_t block_bytes = size_t{128} << 20U;

/// A part of the result: its shape, and its places in the source and in the buffer that is being filled.
struct Box {
  Ints dims;
  Strides from;
  Strides to;

  [[nodiscard]] Box part(size_t axis, int64_t start, int64_t size) const {
    Box box = *this;
    box.dims[axis] = size;
    box.from.offset += start * from.strides[axis];
    box.to.offset += start * to.strides[axis];
    return box;
  }

  /// The first element of the source that it reads, and the one after the last.
  [[nodiscard]] std::pair<int64_t, int64_t> span() const {
    std::pair span = {from.offset, from.offset + 1};
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      (from.strides[axis] < 0 ? span.first : span.second) += (dims[axis] - 1) * from.strides[axis];
    }
    return span;
  }

  /// How far apart its elements lie in the source along an axis.
  [[nodiscard]] int64_t step(size_t axis) const { return dims[axis] > 1 ? std::abs(from.strides[axis]) : 0; }

  /// Its axes by their steps, the longest first.
  [[nodiscard]] std::vector<size_t> source_order() const {
    std::vector<size_t> axes(dims.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::stable_sort(axes, std::greater(), [&](size_t axis) { return step(axis); });
    return axes;
  }
};

class Rearranger {
 public:
  Rearranger(const Tensor& source, Box whole)
      : read_(source.reader()),
        width_(bit_width(source.dtype()) / 8),
        whole_(std::move(whole)),
        size_(element_count(whole_.dims) * width_),
        source_is_small_(source.byte_size() <= small_bytes) {
    int64_t previous = INT64_MAX;
    for (size_t axis = 0; axis < whole_.dims.size() && !source_is_small_; ++axis) {
      if (whole_.step(axis) == 0) continue;
      transposes_ |= whole_.step(axis) > previous;
      previous = whole_.step(axis);
    }
  }

  const std::byte* read(size_t offset, size_t size) {
    if (offset >= begin_ && offset + size <= end_) return buffer_.get() + (offset - begin_);
    // Whoever goes back would have blocks computed over and over.
    const bool all = transposes_ && offset < begin_;
    const size_t ahead = transposes_ ? block_bytes : offset == end_ ? std::min(small_bytes, 2 * (end_ - begin_)) : 0;
    begin_ = all ? 0 : offset;
    end_ = all ? size_ : std::min(size_, offset + std::max(size, ahead));
    if (end_ - begin_ > capacity_) {
      capacity_ = end_ - begin_;
      buffer_.reset();
      buffer_ = std::make_unique_for_overwrite<std::byte[]>(capacity_);
    }
    Box box = whole_;
    box.to.offset = -static_cast<int64_t>(begin_) / width_;
    if (begin_ < end_) fill_run(box, 0, static_cast<int64_t>(begin_) / width_, static_cast<int64_t>(end_) / width_);
    return buffer_.get() + (offset - begin_);
  }

 private:
  /// The elements [first, last) of a box, whose axes before `axis` have size 1.
  void fill_run(const Box& box, size_t axis, int64_t first, int64_t last) {
    if (last - first == element_count(box.dims)) return fill(box);
    const int64_t row = box.to.strides[axis];
    while (first < last) {
      const int64_t index = first / row;
      const int64_t whole_rows = first % row == 0 ? (last - first) / row : 0;
      const int64_t next = whole_rows > 0 ? first + (whole_rows * row) : std::min(last, (index + 1) * row);
      fill_run(box.part(axis, index, std::max<int64_t>(whole_rows, 1)), axis + 1, first % row, next - (index * row));
      first = next;
    }
  }

  /// In the source's order, and in tiles that fit the processor's cache.
  void fill(const Box& box) {
    if (source_is_small_) return copy(box, buffer_.get());
    const std::vector<size_t> order = box.source_order();
    if (static_cast<size_t>(element_count(box.dims) * width_) > small_bytes) {
      checkpoint();
      const size_t axis = *std::ranges::find_if(order, [&](size_t each) { return box.dims[each] > 1; });
      // Long columns are cut across too, so that a tile has long runs on both sides.
      const size_t longest = std::ranges::max_element(box.dims) - box.dims.begin();
      const size_t cut = box.dims[axis] < 2 * tile_side ? longest : axis;
      const int64_t half = box.dims[cut] / 2;
      fill(box.part(cut, 0, half));
      fill(box.part(cut, half, box.dims[cut] - half));
      return;
    }
    Box tile{box.dims, box.from, {Ints(box.dims.size())}};
    int64_t count = 1;
    for (size_t i = order.size(); i-- > 0; count *= box.dims[order[i]]) tile.to.strides[order[i]] = count;
    tile_.resize(count * width_);
    gather(tile, order, 0);
    copy_strided(box.dims, width_, tile_.data(), tile.to, buffer_.get(), box.to);
  }

  /// Fills the tile without asking the source, which may have to compute them, for many elements in between.
  void gather(const Box& box, const std::vector<size_t>& order, size_t level) {
    const auto [first, last] = box.span();
    if (last - first <= std::max<int64_t>(2 * element_count(box.dims), 256)) return copy(box, tile_.data());
    const size_t axis = order[level];
    Box row = box.part(axis, 0, 1);
    for (int64_t i = 0; i < box.dims[axis]; ++i) {
      gather(row, order, level + 1);
      row.from.offset += box.from.strides[axis];
      row.to.offset += box.to.strides[axis];
    }
  }

  void copy(const Box& box, std::byte* target) {
    const auto [first, last] = box.span();
    const std::byte* piece = read_(first * width_, (last - first) * width_);
    copy_strided(box.dims, width_, piece + ((box.from.offset - first) * width_), {box.from.strides}, target, box.to);
  }

  static constexpr int64_t tile_side = 128;

  PieceReader read_;
  int64_t width_;
  Box whole_;
  size_t size_;
  bool source_is_small_;
  /// It reads a large source out of order.
  bool transposes_ = false;
  /// Holds the bytes [begin_, end_) of the result.
  std::unique_ptr<std::byte[]> buffer_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
  std::vector<std::byte> tile_;
};

bool keeps_order(const Tensor& source, const Box& box) {
  for (size_t axis = 0; axis < box.dims.size(); ++axis) {
    if (box.dims[axis] > 1 && box.from.strides[axis] != box.to.strides[axis]) return false;
  }
  return element_count(box.dims) == source.size();
}

}  // namespace

Tensor rearranged(const Tensor& source, const Ints& dims, const Strides& from) {
  if (element_count(dims) == 0) return {source.dtype(), dims, Bytes{}};
  const Box whole{dims, from, row_major(dims)};
  if (keeps_order(source, whole)) return source.reshaped(dims);
  const auto open = [source, whole]() -> PieceReader {
    return [rearranger = std::make_shared<Rearranger>(source, whole)](size_t offset, size_t size) {
      return rearranger->read(offset, size);
    };
  };
  return Tensor::piecewise(source.dtype(), dims, open, {&source, 1});
}

Tensor broadcast_to(const Tensor& source, const Ints& dims) {
  if (source.size() == element_count(dims)) return source.reshaped(dims);
  return rearranged(source, dims, broadcast_layout(source.dims(), dims));
}

Strides permuted_layout(const Ints& dims, const Ints& perm) {
  const Strides original = row_major(dims);
  Strides layout;
  for (const int64_t axis : perm) layout.strides.push_back(original.strides[axis]);
  return layout;
}

Strides sliced_layout(const Ints& dims, const std::vector<SliceAxis>& slices) {
  Strides layout = row_major(dims);
  for (const SliceAxis& slice : slices) {
    const Stride taken = resolve_slice(slice, dims[slice.axis]);
    layout.offset += taken.start * layout.strides[slice.axis];
    // The step of a single element may be large enough to overflow.
    if (taken.count > 1) layout.strides[slice.axis] *= taken.step;
  }
  return layout;
}

}  // namespace onnxfit
