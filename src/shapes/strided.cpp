#include "shapes/strided.hpp"

#include <cstring>

namespace onnxfit {
namespace {

struct Axis {
  int64_t size;
  int64_t from;
  int64_t to;
};

/// Innermost first, with neighbours merged where both layouts allow.
std::vector<Axis> merged_axes(const Ints& dims, const Layout& from, const Layout& to) {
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

}  // namespace

Layout row_major(const Ints& dims) {
  Layout layout{Ints(dims.size(), 1)};
  for (size_t i = dims.size(); i-- > 1;) layout.strides[i - 1] = layout.strides[i] * dims[i];
  return layout;
}

Layout broadcast_layout(const Ints& from, const Ints& to) {
  Layout layout = row_major(from);
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] == 1) layout.strides[i] = 0;
  }
  layout.strides.insert(layout.strides.begin(), to.size() - from.size(), 0);
  return layout;
}

void copy_strided(const Ints& dims, size_t width, const std::byte* source, const Layout& from, std::byte* target,
                  const Layout& to) {
  if (element_count(dims) == 0) return;
  const std::vector<Axis> axes = merged_axes(dims, from, to);
  const auto step = static_cast<int64_t>(width);
  Ints index(axes.size());
  int64_t read = from.offset;
  int64_t write = to.offset;
  while (true) {
    copy_row(axes[0], step, source + (read * step), target + (write * step));
    size_t level = 1;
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
