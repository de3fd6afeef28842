#include "ops/strided.hpp"

#include <algorithm>
#include <cstring>

namespace onnxfit {
namespace {

struct Axis {
  int64_t size;
  int64_t from;
  int64_t to;
};

/// Innermost first, with neighbours merged where both layouts allow.
std::vector<Axis> merged_axes(const Ints& dims, const Strides& from, const Strides& to) {
  std::vector<Axis> axes;
  for (size_t i = dims.size(); i-- > 0;) {
    if (dims[i] == 1) continue;
    Axis* inner = axes.empty() ? nullptr : &axes.back();
    if (inner && inner->from * inner->size == from.strides[i] && inner->to * inner->size == to.strides[i]) {
      inner->size *= dims[i];
    } else {
      axes.push_back({dims[i], from.strides[i], to.strides[i]});
    }
  }
  if (axes.empty()) axes.push_back({1, 1, 1});
  return axes;
}

void copy_row(const Axis& row, int64_t width, const std::byte* source, std::byte* target) {
  if (row.from == 1 && row.to == 1) {
    std::memcpy(target, source, row.size * width);
  } else if (width == sizeof(float)) {
    // A constant width lets the copy compile to one move.
    for (int64_t i = 0; i < row.size; ++i) std::memcpy(target + (i * row.to * 4), source + (i * row.from * 4), 4);
  } else {
    for (int64_t i = 0; i < row.size; ++i)
      std::memcpy(target + (i * row.to * width), source + (i * row.from * width), width);
  }
}

using Four [[gnu::vector_size(16)]] = uint32_t;

/// Mirrors 4 by 4 words. The steps lead to the next row, in bytes.
void transpose_square(const std::byte* source, int64_t source_step, std::byte* target, int64_t target_step) {
  const auto row = [&](int64_t i) {
    Four words;
    std::memcpy(&words, source + (i * source_step), sizeof(Four));
    return words;
  };
  const auto low = [](Four a, Four b) { return Four{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Four a, Four b) { return Four{a[2], b[2], a[3], b[3]}; };
  const auto store = [&](int64_t i, Four words) { std::memcpy(target + (i * target_step), &words, sizeof(Four)); };
  const Four a = row(0);
  const Four b = row(1);
  const Four c = row(2);
  const Four d = row(3);
  store(0, low(low(a, c), low(b, d)));
  store(1, high(low(a, c), low(b, d)));
  store(2, low(high(a, c), high(b, d)));
  store(3, high(high(a, c), high(b, d)));
}

/// Words that are neighbours along `row` in the target, and along `column` in the source. One word at a time would
/// fetch each cache line over and over where a stride is a power of two.
void transpose_words(const Axis& row, const Axis& column, const std::byte* source, std::byte* target) {
  const int64_t whole = row.size / 4 * 4;
  for (int64_t j = 0; j < column.size; j += 4) {
    const int64_t height = std::min<int64_t>(4, column.size - j);
    const int64_t done = height == 4 ? whole : 0;
    const auto from = [&](int64_t i, int64_t k) { return source + (4 * ((i * row.from) + k)); };
    const auto to = [&](int64_t i, int64_t k) { return target + (4 * (i + (k * column.to))); };
    for (int64_t i = 0; i < done; i += 4) transpose_square(from(i, j), 4 * row.from, to(i, j), 4 * column.to);
    if (done == row.size) continue;
    for (int64_t k = j; k < j + height; ++k) copy_row({row.size - done, row.from, 1}, 4, from(done, k), to(done, k));
  }
}

}  // namespace

Strides row_major(const Ints& dims) {
  Strides layout{Ints(dims.size(), 1)};
  for (size_t i = dims.size(); i-- > 1;) layout.strides[i - 1] = layout.strides[i] * dims[i];
  return layout;
}

Strides broadcast_layout(const Ints& from, const Ints& to) {
  Strides layout = row_major(from);
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] == 1) layout.strides[i] = 0;
  }
  layout.strides.insert(layout.strides.begin(), to.size() - from.size(), 0);
  return layout;
}

void copy_strided(const Ints& dims, size_t width, const std::byte* source, const Strides& from, std::byte* target,
                  const Strides& to) {
  if (element_count(dims) == 0) return;
  std::vector<Axis> axes = merged_axes(dims, from, to);
  const auto column = std::ranges::find(axes, 1, &Axis::from);
  const bool transposes = width == 4 && axes[0].to == 1 && column != axes.begin() && column != axes.end();
  if (transposes) std::iter_swap(column, axes.begin() + 1);
  const auto step = static_cast<int64_t>(width);
  Ints index(axes.size());
  int64_t read = from.offset;
  int64_t write = to.offset;
  while (true) {
    if (transposes) {
      transpose_words(axes[0], axes[1], source + (read * step), target + (write * step));
    } else {
      copy_row(axes[0], step, source + (read * step), target + (write * step));
    }
    size_t level = transposes ? 2 : 1;
    for (; level < axes.size() && ++index[level] == axes[level].size; ++level) {
      index[level] = 0;
      read -= (axes[level].size - 1) * axes[level].from;
      write -= (axes[level].size - 1) * axes[level].to;
    }
    if (level == axes.size()) return;
    read += axes[level].from;
    write += axes[level].to;
  }
}

}  // namespace onnxfit
