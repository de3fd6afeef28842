#include "ops/geometry.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/symbols.hpp"
#include "ops/operands.hpp"

namespace onnxfit {
namespace {

/// Keeps all arithmetic on windows and pads far from overflow.
constexpr int64_t largest_amount = int64_t{1} << 30U;

void check_amounts(const Ints& values, std::string_view what, size_t count, int64_t least) {
  if (values.size() != count) fail("{} {} must have {}", what, list_text(values), count_of(count, "element"));
  for (const int64_t value : values) {
    if (value < least || value > largest_amount) fail("{} {} is out of range", what, list_text(values));
  }
}

Ints window_attribute(const Node& node, std::string_view name, size_t count, int64_t least) {
  Ints values = node.ints_attr(name);
  if (values.empty()) values.assign(count, least);
  check_amounts(values, name, count, least);
  return values;
}

std::optional<Ints> kernel_of(const Node& node) {
  if (Ints kernel = node.ints_attr("kernel_shape"); !kernel.empty()) return kernel;
  const bool global = node.op.name().starts_with("Global");
  const Shape* shape = shape_of(node.input(global ? 0 : node.op == "QLinearConv" ? 3 : 1));
  if (!shape) return std::nullopt;
  if (shape->size() < 3) fail("the shape {} has no spatial axis", shape_text(*shape));
  return static_dims(std::span(*shape).subspan(2));
}

/// The padding of one axis in all, when the output's size dictates it.
Dim total_padding(const Node& node, const Window& window, size_t axis, const Dim& size) {
  const int64_t stride = window.strides[axis];
  if (node.op == "ConvTranspose") {
    const Ints wanted = node.ints_attr("output_shape");
    if (!wanted.empty() && wanted.size() < window.rank()) fail("output_shape {} is too short", list_text(wanted));
    const Dim output = wanted.empty() ? size * stride : wanted[wanted.size() - window.rank() + axis];
    const Dim total = ((size - 1) * stride) + window.output_padding[axis] + window.extent(axis) - output;
    return wanted.empty() ? at_least_zero(total) : total;
  }
  const Dim total = ((ceil_div(size, stride) - 1) * stride) + window.extent(axis) - size;
  // ONNX Runtime pads as if there were no dilation, and splits a negative total, which moves the windows.
  const int64_t least = node.string_attr("auto_pad", "") == "SAME_UPPER" ? -1 : -2;
  if (!total.is_static() || total.value() < least) return Dim::unknown();
  return node.op.name().ends_with("Pool") && window.extent(axis) != window.kernel[axis] ? Dim::unknown()
                                                                                        : at_least_zero(total);
}

}  // namespace

std::optional<Window> window_of(const Node& node) {
  const std::optional<Ints> kernel = kernel_of(node);
  if (!kernel) return std::nullopt;
  const size_t rank = kernel->size();
  check_amounts(*kernel, "the kernel", rank, 1);
  Window window{.kernel = *kernel,
                .strides = window_attribute(node, "strides", rank, 1),
                .dilations = window_attribute(node, "dilations", rank, 1),
                .pads = window_attribute(node, "pads", 2 * rank, 0),
                .output_padding = window_attribute(node, "output_padding", rank, 0)};
  const Shape* shape = shape_of(node.input(0));
  if (shape && shape->size() != rank + 2) {
    fail("the kernel {} needs an input of rank {}", list_text(window.kernel), rank + 2);
  }

  const std::string mode = node.string_attr("auto_pad", "NOTSET");
  const bool same = mode == "SAME_UPPER" || mode == "SAME_LOWER";
  if (!same && mode != "VALID" && mode != "NOTSET" && !mode.empty()) fail("auto_pad {} is unknown", in_quotes(mode));
  if (mode == "VALID") window.pads.assign(2 * rank, 0);
  if (!same && node.ints_attr("output_shape").empty()) return window;

  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim total = total_padding(node, window, axis, shape ? (*shape)[axis + 2] : Dim::unknown());
    if (!total.is_static()) return std::nullopt;
    // An output larger than the natural one grows at its end.
    const int64_t crop = std::max<int64_t>(total.value(), 0);
    window.pads[axis] = mode == "SAME_UPPER" ? crop / 2 : crop - (crop / 2);
    window.pads[axis + rank] = total.value() - window.pads[axis];
  }
  return window;
}

std::optional<Ints> reduced_axes(const Node& node) {
  const bool absent = is_absent(node.input(1));
  if (absent && node.int_attr("noop_with_empty_axes", 0) != 0) return Ints();
  const std::optional<int64_t> rank = node.input(0)->rank();
  if (!rank) return std::nullopt;
  if (absent) return iota(0, *rank);
  std::optional<Ints> axes = known_ints(node.input(1));
  if (!axes) return std::nullopt;
  for (int64_t& axis : *axes) axis = normal_axis(axis, *rank);
  std::ranges::sort(*axes);
  axes->erase(std::unique(axes->begin(), axes->end()), axes->end());
  return axes;
}

std::optional<Ints> pad_amounts(const Node& node) {
  const std::optional<int64_t> rank = node.input(0)->rank();
  const std::optional<Ints> pads = known_ints(node.input(1));
  if (!rank || !pads) return std::nullopt;
  const std::optional<Ints> listed = node.input(3) ? known_ints(node.input(3)) : iota(0, *rank);
  if (!listed) return std::nullopt;
  const Ints axes = normal_axes(*listed, *rank);
  check_amounts(*pads, "pads", 2 * axes.size(), -largest_amount);
  Ints amounts(2 * *rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    amounts[axes[i]] = (*pads)[i];
    amounts[axes[i] + *rank] = (*pads)[i + axes.size()];
  }
  return amounts;
}

std::optional<std::vector<SliceAxis>> slice_axes(const Node& node) {
  const std::optional<int64_t> rank = node.input(0)->rank();
  const std::optional<Ints> starts = known_ints(node.input(1));
  const std::optional<Ints> ends = known_ints(node.input(2));
  if (!rank || !starts || !ends) return std::nullopt;
  const size_t count = starts->size();
  const std::optional<Ints> listed = node.input(3) ? known_ints(node.input(3)) : iota(0, std::ssize(*starts));
  const std::optional<Ints> steps = node.input(4) ? known_ints(node.input(4)) : Ints(count, 1);
  if (!listed || !steps) return std::nullopt;
  if (ends->size() != count || listed->size() != count || steps->size() != count) {
    fail("starts, ends, axes and steps differ in length");
  }
  const Ints axes = normal_axes(*listed, *rank);
  std::vector<SliceAxis> slices;
  for (size_t i = 0; i < count; ++i) {
    if ((*steps)[i] == 0) fail("a step is 0");
    slices.push_back({axes[i], (*starts)[i], (*ends)[i], std::max((*steps)[i], -INT64_MAX)});
  }
  return slices;
}

Stride resolve_slice(const SliceAxis& slice, int64_t size) {
  if (size == 0) return {0, slice.step, 0};
  const auto from_end = [&](int64_t index) { return index < 0 ? index + size : index; };
  const bool forward = slice.step > 0;
  const int64_t last = forward ? size : size - 1;
  const int64_t start = std::clamp<int64_t>(from_end(slice.start), 0, last);
  // To ONNX Runtime the largest integer means "to the end" in either direction.
  const bool to_the_start = !forward && (slice.end == INT32_MAX || slice.end == INT64_MAX);
  const int64_t end = to_the_start ? -1 : std::clamp<int64_t>(from_end(slice.end), forward ? 0 : -1, last);
  const int64_t span = forward ? end - start : start - end;
  return {start, slice.step, span > 0 ? ((span - 1) / std::abs(slice.step)) + 1 : 0};
}

std::optional<Ints> permutation_of(const Node& node) {
  const std::optional<int64_t> rank = node.input(0)->rank();
  Ints perm = node.ints_attr("perm");
  if (perm.empty()) {
    if (!rank) return std::nullopt;
    perm = iota(0, *rank);
    std::ranges::reverse(perm);
  }
  if (rank && std::ssize(perm) != *rank) fail("perm {} does not fit rank {}", list_text(perm), *rank);
  return normal_axes(perm, std::ssize(perm));
}

std::optional<std::vector<double>> resize_scales(const Node& node) {
  const Shape* shape = shape_of(node.input(0));
  if (!shape) return std::nullopt;
  const Ints axes = normal_axes(node.ints_attr("axes", iota(0, std::ssize(*shape))), std::ssize(*shape));
  std::vector<double> listed;
  if (!is_absent(node.input(2))) {
    if (!node.input(2)->known) return std::nullopt;
    listed = node.input(2)->known->doubles();
  } else {
    if (is_absent(node.input(3))) fail("neither scales nor sizes are given");
    const std::optional<std::vector<Dim>> sizes = known_dims(node.input(3));
    if (!sizes) return std::nullopt;
    if (sizes->size() != axes.size()) fail("sizes must have {}", count_of(axes.size(), "element"));
    for (size_t i = 0; i < axes.size(); ++i) {
      const Dim& from = (*shape)[axes[i]];
      const Dim& to = (*sizes)[i];
      if (from == to) {
        listed.push_back(1);
      } else if (from.is_static() && to.is_static()) {
        listed.push_back(static_cast<double>(to.value()) / static_cast<double>(from.value()));
      } else if (const std::optional<Dim> factor = exact_div(to, from); factor && factor->is_static()) {
        listed.push_back(static_cast<double>(factor->value()));
      } else {
        return std::nullopt;
      }
    }
    const std::string policy = node.string_attr("keep_aspect_ratio_policy");
    if (policy != "stretch" && !listed.empty()) {
      listed.assign(listed.size(), policy == "not_larger" ? std::ranges::min(listed) : std::ranges::max(listed));
    }
  }
  if (listed.size() != axes.size()) fail("scales must have {}", count_of(axes.size(), "element"));
  std::vector<double> scales(shape->size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!(listed[i] >= 0 && listed[i] <= largest_amount)) fail("the scale {} is out of range", listed[i]);
    scales[axes[i]] = listed[i];
  }
  return scales;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& dim = result[result.size() - shorter.size() + i];
    const Dim& other = shorter[i];
    if (other == 1 || other == dim) continue;
    if (dim == 1 || (other.is_static() && !dim.is_static())) {
      dim = other;
    } else if (other.is_static()) {
      fail("the shapes {} and {} do not broadcast", shape_text(a), shape_text(b));
    } else if (!dim.is_static()) {
      dim = broadcast_size(dim, other);
    }
  }
  return result;
}

}  // namespace onnxfit
