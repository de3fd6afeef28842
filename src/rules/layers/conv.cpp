// One convolution as others of a simpler form.
#include <algorithm>

#include "rules/layers/sliding.hpp"

namespace onnxfit::layers {
namespace {

/// Pads or crops the end of one axis to a static size.
Expr with_size(Expr x, int64_t axis, int64_t size) {
  Ints amounts(2 * (x.rank() - 2), 0);
  amounts[x.rank() - 2 + axis - 2] = size - x.size(axis);
  return pad_spatial(x, amounts);
}

int64_t rounded_up(int64_t size, int64_t multiple) { return (size + multiple - 1) / multiple * multiple; }

int64_t output_size(const Builder& b, int64_t axis) {
  const Dim size = b.output_shape()[axis];
  require(size.is_static(), "the image's size must be static");
  return size.value();
}

Outcome conv_pads_as_pad(const Node& n, Builder& b) {
  const Window window = explicit_window(n);
  if (all_equal(window.pads, 0)) return decline("there is no padding");
  return slide(n, {pad_spatial(b.input(0), window.pads), b.input(1), b.input(2)}, unpadded(window));
}

/// Surrounds the weights with zeros.
Outcome grow_kernel(const Node& n, Builder& b, const Ints& kernel) {
  Window window = explicit_window(n);
  const size_t rank = window.rank();
  Ints growth(2 * rank, 0);
  for (size_t axis = 0; axis < rank; ++axis) {
    for (; window.kernel[axis] < kernel[axis]; ++window.kernel[axis]) {
      // Growing the less padded side evens out the padding.
      const size_t side = window.pads[axis] < window.pads[axis + rank] ? axis : axis + rank;
      ++growth[side];
      window.pads[side] += window.dilations[axis];
    }
  }
  if (all_equal(growth, 0)) return decline("the kernel has that shape already");
  require_no_nan_to_spread(n);
  return slide(n, {b.input(0), pad_spatial(b.input(1), growth), b.input(2)}, window);
}

Outcome conv_odd_kernel(const Node& n, Builder& b) {
  Ints kernel = explicit_window(n).kernel;
  for (int64_t& size : kernel) size = (size / 2 * 2) + 1;
  return grow_kernel(n, b, kernel);
}

Outcome conv_square_kernel(const Node& n, Builder& b) {
  const Ints kernel = explicit_window(n).kernel;
  const int64_t side = std::max<int64_t>(std::ranges::max(kernel), 3);
  if (side > 11) return decline("the kernel is too large");
  return grow_kernel(n, b, Ints(kernel.size(), side));
}

Outcome conv_3d_as_2d(const Node& n, Builder& b) {
  const Window window = explicit_window(n);
  if (window.rank() != 3) return decline("the window must be 3-D");
  const Expr padded = pad_spatial(b.input(0), {window.pads[0], 0, 0, window.pads[3], 0, 0});
  const Exprs layers = axis_taps(move_axis(padded, 2, 1), window, 0, 1);
  const Exprs weights = split_evenly(b.input(1), 2, window.kernel[0]);
  Exprs terms;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Expr bias = i == 0 ? b.input(2) : Expr();
    terms.push_back(slide(n, {merge_axes(layers[i], 0), squeeze(weights[i], {2}), bias}, window_axes(window, 1, 3)));
  }
  const Expr sum = combine("Add", terms);
  return move_axis(reshape(sum, leading(layers[0].shape(), 2, trailing(sum.shape(), 1))), 1, 2);
}

/// Moves an axis's position modulo `stride` behind the channels.
Expr phases_into_channels(Expr x, int64_t axis, int64_t stride) {
  return merge_axes(move_axis(unmerge_axis(x, axis, stride), axis + 1, 2), 1);
}

Outcome conv_stride_into_channels(const Node& n, Builder& b) {
  const Window original = explicit_window(n);
  if (all_equal(original.strides, 1)) return decline("the strides are 1 already");
  require(all_equal(original.dilations, 1), "there must be no dilation");
  Window window = plain_window(original.kernel);
  Expr x = pad_spatial(b.input(0), original.pads);
  Expr w = b.input(1);
  for (int64_t i = 0; i < std::ssize(window.kernel); ++i) {
    const int64_t stride = original.strides[i];
    if (stride == 1) continue;
    const int64_t kernel = rounded_up(window.kernel[i], stride);
    x = phases_into_channels(with_size(x, i + 2, ((output_size(b, i + 2) - 1) * stride) + kernel), i + 2, stride);
    w = phases_into_channels(with_size(w, i + 2, kernel), i + 2, stride);
    window.kernel[i] = kernel / stride;
  }
  return slide(n, {x, w, b.input(2)}, window);
}

Outcome conv_dilation_into_batch(const Node& n, Builder& b) {
  const Window window = explicit_window(n);
  if (all_equal(window.dilations, 1)) return decline("there is no dilation");
  require(all_equal(window.strides, 1), "the strides must be 1");
  Expr x = pad_spatial(b.input(0), window.pads);
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const int64_t step = window.dilations[axis - 2];
    if (step == 1) continue;
    x = unmerge_axis(with_size(x, axis, rounded_up(x.size(axis), step)), axis, step);
    x = merge_axes(move_axis(x, axis + 1, 1), 0);
  }
  Expr y = slide(n, {x, b.input(1), b.input(2)}, plain_window(window.kernel));
  for (int64_t axis = y.rank() - 1; axis >= 2; --axis) {
    const int64_t step = window.dilations[axis - 2];
    if (step == 1) continue;
    y = with_size(merge_axes(move_axis(unmerge_axis(y, 0, step), 1, axis + 1), axis), axis, output_size(b, axis));
  }
  return y;
}

Outcome conv_split_kernel(const Node& n, Builder& b) {
  Window window = explicit_window(n);
  const int64_t i = std::ranges::max_element(window.kernel) - window.kernel.begin();
  if (window.kernel[i] <= 7) return decline("the kernel is small");
  const Expr x = pad_spatial(b.input(0), window.pads);
  const Exprs weights = halves(b.input(1), i + 2);
  window = unpadded(window);
  const auto part = [&](size_t which, Expr seen, Expr bias) {
    window.kernel[i] = weights[which].size(i + 2);
    return slide(n, {seen, weights[which], bias}, window);
  };
  const Expr first = part(0, trim(x, i + 2, 0, weights[1].size(i + 2) * window.dilations[i]), b.input(2));
  return first + part(1, trim(x, i + 2, weights[0].size(i + 2) * window.dilations[i], 0), {});
}

Expr halve_outputs(const Node& n, Builder& b) {
  const Exprs weights = halves(b.input(1), 0);
  const Exprs biases = b.input(2) ? halves(b.input(2), 0) : Exprs(2);
  const Expr first = b.like(n, {b.input(0), weights[0], biases[0]});
  return concat({first, b.like(n, {b.input(0), weights[1], biases[1]})}, 1);
}

Expr halve_inputs(const Node& n, Builder& b) {
  const Exprs inputs = halves(b.input(0), 1);
  const Exprs weights = halves(b.input(1), 1);
  const Expr first = b.like(n, {inputs[0], weights[0], b.input(2)});
  return first + b.like(n, {inputs[1], weights[1]});
}

Expr halve_groups(const Node& n, Builder& b) {
  const int64_t groups = n.int_attr("group");
  const Ints counts{groups - (groups / 2), groups / 2};
  const auto shares = [&](Expr x, int64_t axis) {
    return x ? split(x, axis, {x.size(axis) / groups * counts[0], x.size(axis) / groups * counts[1]}) : Exprs(2);
  };
  const Exprs inputs = shares(b.input(0), 1);
  const Exprs weights = shares(b.input(1), 0);
  const Exprs biases = shares(b.input(2), 0);
  Exprs outputs;
  for (size_t i = 0; i < 2; ++i)
    outputs.push_back(b.like(n, {inputs[i], weights[i], biases[i]}, {{"group", counts[i]}}));
  return concat(outputs, 1);
}

Expr halve_image(const Node& n, Builder& b, int64_t axis) {
  const Window window = explicit_window(n);
  const size_t i = axis - 2;
  const int64_t size = b.input(0).size(axis);
  const int64_t second_begin = (output_size(b, axis) / 2 * window.strides[i]) - window.pads[i];
  const int64_t first_end = second_begin - window.strides[i] + window.extent(i);
  require(output_size(b, axis) > 1 && second_begin > 0 && second_begin < size && first_end > 0 && first_end < size,
          "the kernel spans too much of the image");
  Window first = window;
  Window second = window;
  first.pads[i + window.rank()] = 0;
  second.pads[i] = 0;
  const Expr head = slide(n, {slice(b.input(0), axis, 0, first_end), b.input(1), b.input(2)}, first);
  return concat({head, slide(n, {slice(b.input(0), axis, second_begin, size), b.input(1), b.input(2)}, second)}, axis);
}

Outcome conv_halve(const Node& n, Builder& b) {
  // The output channels stand where the batch would.
  Ints sizes{b.input(1).size(0)};
  for (const Dim& size : trailing(b.input(0).shape(), 1)) sizes.push_back(size.is_static() ? size.value() : 0);
  const int64_t axis = std::ranges::max_element(sizes) - sizes.begin();
  if (sizes[axis] <= large_size) return decline("no size is above {}", large_size);
  if (axis >= 2) return halve_image(n, b, axis);
  if (n.int_attr("group") > 1) return halve_groups(n, b);
  return axis == 0 ? halve_outputs(n, b) : halve_inputs(n, b);
}

}  // namespace

void add_conv_rules(Rules& rules) {
  constexpr std::string_view plain = "(float[1,2,5,5] x, float[3,2,3,3] W) => (y) { y = Conv(x, W) }";
  rules.push_back({
      .name = "conv-pads-as-pad",
      .roots = "Conv",
      .identity = "A padded convolution is a Pad and an unpadded one.",
      .fires = {"(float[N,2,H,5] x, float[3,2,3,3] W, float[3] B) => (y) { y = Conv<pads=[4,0,1,2]>(x, W, B) }"},
      .declines = {plain},
      .build = conv_pads_as_pad,
  });
  rules.push_back({
      .name = "conv-odd-kernel",
      .roots = "Conv",
      .identity = "An even kernel is the next odd one with a row of zeros, and more padding on that side.",
      .fires = {"(float[N,2,H,9] x, float[3,2,2,4] W) => (y) { y = Conv<pads=[0,2,1,1], strides=[1,2], "
                "dilations=[2,1]>(x, W) }"},
      .declines = {plain},
      .build = conv_odd_kernel,
  });
  rules.push_back({
      .name = "conv-square-kernel",
      .roots = "Conv",
      .identity = "A kernel of up to 11 is a square one, 3x3 at least, with zeros around it and more padding.",
      .fires =
          {"(float[N,2,H,9] x, float[2,1,1,5] W) => (y) { y = Conv<group=2, pads=[0,2,0,2], strides=[2,1]>(x, W) }"},
      .declines = {plain},
      .build = conv_square_kernel,
  });
  rules.push_back({
      .name = "conv-3d-as-2d",
      .roots = "Conv",
      .identity = "A 3-D convolution is the sum of one 2-D convolution per layer of its kernel, with depth as batch.",
      .fires = {"(float[N,4,7,5,4] x, float[6,2,3,2,3] W, float[6] B) => (y) { y = Conv<group=2, pads=[2,0,1,1,1,1], "
                "strides=[2,1,2], dilations=[2,2,1]>(x, W, B) }"},
      .declines = {plain},
      .build = conv_3d_as_2d,
  });
  rules.push_back({
      .name = "conv-stride-into-channels",
      .roots = "Conv",
      .identity = "With positions modulo s moved into the channels, stride s and kernel k become 1 and ceil(k / s).",
      .fires = {"(float[N,4,11,9] x, float[6,2,5,3] W, float[6] B) => (y) { y = Conv<group=2, pads=[2,0,1,1], "
                "strides=[2,3]>(x, W, B) }",
                "(float[2,1,41] x, float[5,1,16] W) => (y) { y = Conv<strides=[8]>(x, W) }"},
      .declines = {plain},
      .build = conv_stride_into_channels,
  });
  rules.push_back({
      .name = "conv-dilation-into-batch",
      .roots = "Conv",
      .identity = "At stride 1, dilation d is a plain convolution of each of the d interleaved images.",
      .fires = {"(float[N,4,9,8] x, float[6,2,3,2] W, float[6] B) => (y) { y = Conv<group=2, pads=[2,0,2,2], "
                "dilations=[2,3]>(x, W, B) }"},
      .declines = {plain},
      .build = conv_dilation_into_batch,
  });
  rules.push_back({
      .name = "conv-split-kernel",
      .roots = "Conv",
      .identity = "A kernel longer than 7 is the sum of its two halves, each on its own slice of the input.",
      .fires = {"(float[N,2,4,L] x, float[3,2,2,9] W, float[3] B) => (y) { y = Conv<pads=[0,9,1,8], strides=[1,3], "
                "dilations=[1,2]>(x, W, B) }"},
      .declines = {plain},
      .build = conv_split_kernel,
  });
  rules.push_back({
      .name = "conv-halve",
      .roots = "Conv",
      .identity = "The largest size above 1024 is done in two halves: channels, groups, or overlapping tiles.",
      .fires =
          {"(float[N,2,3] x, float[1025,2,2] W, float[1025] B) => (y) { y = Conv(x, W, B) }",
           "(float[2,1025,3] x, float[2,1025,2] W, float[2] B) => (y) { y = Conv(x, W, B) }",
           "(float[1,515,3] x, float[1030,1,2] W, float[1030] B) => (y) { y = Conv<group=515>(x, W, B) }",
           "(float[N,1,1031] x, float[2,1,5] W) => (y) { y = Conv<pads=[3,2], strides=[3], dilations=[2]>(x, W) }"},
      .declines = {plain},
      .build = conv_halve,
  });
}

}  // namespace onnxfit::layers
