#include "rules/layers/sliding.hpp"

#include <algorithm>

#include "ir/symbols.hpp"
#include "ops/geometry.hpp"
#include "ops/ranges.hpp"

namespace onnxfit::layers {

Window explicit_window(const Node& node) {
  return require(window_of(node), "the kernel and its padding must be static");
}

bool holds_windows(Expr x, const Window& window) {
  return std::ranges::all_of(iota(0, std::ssize(window.kernel)),
                             [&](int64_t axis) { return holds_window(window, axis, x.dim(axis + 2)); });
}

void require_no_nan_to_spread(const Node& conv) {
  constexpr int64_t most_weights_read = 1 << 12;
  const Tensor* weights = conv.constant_input(1);
  if (conv.op != "Conv" || !weights || weights->size() > most_weights_read) return;
  const SpecialValues x = special_values_of(*conv.input(0));
  if (std::max(x.nan, x.infinity) < Presence::from_input) return;
  const std::vector<double> elements = weights->doubles();
  const bool only_scales = weights->size() == weights->dims().front() && conv.int_attr("group") == weights->size();
  require(!only_scales && std::ranges::adjacent_find(elements, std::not_equal_to()) != elements.end(),
          "weights of 0 would spread a NaN of the input beyond its window");
}

void require_windows(Expr x, const Window& window) {
  require(holds_windows(x, window), "the image must be known to be no smaller than the window; pin the shapes");
}

Window plain_window(const Ints& kernel) {
  const size_t rank = kernel.size();
  return {kernel, Ints(rank, 1), Ints(rank, 1), Ints(2 * rank, 0), Ints(rank, 0)};
}

Window unpadded(Window window) {
  window.pads.assign(2 * window.rank(), 0);
  window.output_padding.assign(window.rank(), 0);
  return window;
}

Window window_axes(const Window& window, size_t begin, size_t end) {
  Window part = plain_window(Ints(end - begin, 1));
  for (size_t from = begin; from < end; ++from) {
    const size_t to = from - begin;
    part.kernel[to] = window.kernel[from];
    part.strides[to] = window.strides[from];
    part.dilations[to] = window.dilations[from];
    part.pads[to] = window.pads[from];
    part.pads[to + part.rank()] = window.pads[from + window.rank()];
  }
  return part;
}

Attributes window_attributes(const Window& window) {
  Attributes attributes{{"kernel_shape", window.kernel}, {"strides", window.strides}, {"pads", window.pads}};
  // Older opsets lack these, so they are written only where they matter.
  if (!all_equal(window.dilations, 1)) attributes.set({"dilations", window.dilations});
  if (!all_equal(window.output_padding, 0)) attributes.set({"output_padding", window.output_padding});
  return attributes;
}

Expr slide(const Node& node, const Exprs& inputs, const Window& window, const Attributes& changes) {
  require(!node.is_output_used(1), "the indices must be unused");
  require(std::ranges::min(window.pads) >= 0, "the padding must not be negative");
  Attributes attributes = window_attributes(window);
  for (const std::string_view kept :
       std::initializer_list<std::string_view>{"group", "count_include_pad", "ceil_mode", "p", divides_by_kernel}) {
    if (node.has_attr(kept)) attributes.set({std::string(kept), node.int_attr(kept)});
  }
  for (const Attribute& change : changes) attributes.set(change);
  return inputs.front().builder().op(node.op, inputs, std::move(attributes));
}

Expr convolve(Expr x, Expr weights, Expr bias, Window window, int64_t groups) {
  Ints crops = window.pads;
  for (int64_t& amount : crops) amount = std::min<int64_t>(amount, 0);
  for (int64_t& amount : window.pads) amount = std::max<int64_t>(amount, 0);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Dim size = x.dim(static_cast<int64_t>(axis) + 2);
    // Without padding, the convolution has a result only if something is left.
    const bool is_padded = window.pads[axis] + window.pads[axis + window.rank()] > 0;
    const int64_t cropped = -crops[axis] - crops[axis + window.rank()];
    require(cropped < least_if_positive(size) || (!size.is_static() && !is_padded),
            "the padding must not crop the whole input");
  }
  Attributes attributes = window_attributes(window);
  attributes.set({"group", groups});
  return x.builder().op("Conv", {pad_spatial(x, crops), weights, bias}, std::move(attributes));
}

Expr pad_spatial(Expr x, const Ints& amounts, double value) {
  const int64_t spatial = std::ssize(amounts) / 2;
  const int64_t rank = spatial + 2;
  Ints growth(2 * rank, 0);
  for (int64_t i = 0; i < spatial; ++i) {
    growth[i + 2] = std::max<int64_t>(amounts[i], 0);
    growth[rank + i + 2] = std::max<int64_t>(amounts[spatial + i], 0);
  }
  if (!all_equal(growth, 0)) x = pad(x, growth, value);
  for (int64_t i = 0; i < spatial; ++i) {
    x = trim(x, i + 2, std::max<int64_t>(-amounts[i], 0), std::max<int64_t>(-amounts[spatial + i], 0));
  }
  return x;
}

Exprs axis_taps(Expr x, const Window& window, size_t axis, int64_t first_axis) {
  require(window.kernel[axis] <= most_copies, "the kernel is too large to unroll");
  Exprs seen;
  for (int64_t tap = 0; tap < window.kernel[axis]; ++tap) {
    const int64_t offset = tap * window.dilations[axis];
    seen.push_back(trim(x, first_axis + static_cast<int64_t>(axis), offset, window.extent(axis) - 1 - offset,
                        window.strides[axis]));
  }
  return seen;
}

Exprs taps(Expr x, const Window& window, int64_t first_axis) {
  require(element_count(window.kernel) <= most_copies, "the kernel is too large to unroll");
  Exprs seen{x};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    Exprs finer;
    for (const Expr& part : seen) {
      for (const Expr& tap : axis_taps(part, window, axis, first_axis)) finer.push_back(tap);
    }
    seen = std::move(finer);
  }
  return seen;
}

std::vector<Ints> coordinates(const Ints& sizes) {
  const int64_t count = element_count(sizes);
  require(count <= most_copies, "there are too many positions to unroll");
  std::vector<Ints> all(count, Ints(sizes.size()));
  for (int64_t flat = 0; flat < count; ++flat) {
    int64_t rest = flat;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis]) all[flat][axis] = rest % sizes[axis];
  }
  return all;
}

}  // namespace onnxfit::layers
