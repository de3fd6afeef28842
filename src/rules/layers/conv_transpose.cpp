// A transposed convolution adds x[i] * w[k] to y[i * stride + k * dilation - pad].
// So each phase of the output, its positions modulo the stride, is an ordinary convolution of x.
#include <algorithm>
#include <numeric>

#include "rules/layers/sliding.hpp"

namespace onnxfit::layers {
namespace {

int64_t floor_quotient(int64_t a, int64_t b) { return (a / b) - (a % b < 0 ? 1 : 0); }

/// The output's size, less (the input's size - 1) * stride.
int64_t overhang(const Window& window, size_t axis) {
  return window.extent(axis) + window.output_padding[axis] - window.pads[axis] - window.pads[axis + window.rank()];
}

/// Turns [inputs, outputs / groups, ...] into Conv's [outputs, inputs / groups, ...].
Expr as_conv_weights(Expr w, int64_t groups) {
  if (groups == 1) return move_axis(w, 1, 0);
  return merge_axes(move_axis(unmerge_axis(w, 0, w.size(0) / groups), 2, 1), 0);
}

/// Spreads phases from the channels into space. They vary slower than the channel, or else faster.
Expr interleave(Expr y, const Ints& strides, bool phases_first) {
  if (strides.size() == 2 && strides[0] == strides[1] && strides[0] > 1) {
    Attributes attributes{{"blocksize", strides[0]}};
    if (!phases_first) attributes.set({"mode", "CRD"});
    return unary("DepthToSpace", y, std::move(attributes));
  }
  for (int64_t turn = 0; turn < std::ssize(strides); ++turn) {
    const int64_t i = phases_first ? turn : std::ssize(strides) - 1 - turn;
    if (strides[i] == 1) continue;
    y = unmerge_axis(y, 1, phases_first ? y.size(1) / strides[i] : strides[i]);
    y = merge_axes(move_axis(y, phases_first ? 1 : 2, i + 3), i + 2);
  }
  return y;
}

/// One filter per phase and output channel, from weights whose kernel is a multiple of the strides.
Expr sub_pixel_weights(Expr w, const Ints& strides, bool phases_first) {
  for (int64_t turn = 0; turn < std::ssize(strides); ++turn) {
    const int64_t i = phases_first ? std::ssize(strides) - 1 - turn : turn;
    w = reversed(unmerge_axis(w, i + 2, strides[i]), i + 2);
    w = merge_axes(move_axis(w, i + 3, phases_first ? 0 : 1), 0);
  }
  return w;
}

Outcome conv_transpose_as_sub_pixel(const Node& n, Builder& b) {
  const Window original = explicit_window(n);
  require(all_equal(original.dilations, 1), "there must be no dilation");
  const size_t rank = original.rank();
  Window window = plain_window(original.kernel);
  Ints kernel_growth(2 * rank, 0);
  Ints crops(2 * rank, 0);
  for (size_t i = 0; i < rank; ++i) {
    const int64_t stride = original.strides[i];
    window.kernel[i] = (original.kernel[i] + stride - 1) / stride;
    kernel_growth[i + rank] = (window.kernel[i] * stride) - original.kernel[i];
    // The first and last blocks of `stride` results that the output touches; the last counts from x's last.
    const int64_t end = original.pads[i] + overhang(original, i);
    const int64_t first = floor_quotient(original.pads[i], stride);
    const int64_t last = floor_quotient(end - 1, stride);
    window.pads[i] = window.kernel[i] - 1 - first;
    window.pads[i + rank] = last;
    crops[i] = (first * stride) - original.pads[i];
    crops[i + rank] = end - ((last + 1) * stride);
  }
  // More devices have DepthToSpace with the phases first, but a group's filters must stay together.
  const int64_t groups = n.int_attr("group");
  const bool phases_first = groups == 1;
  const Expr w = as_conv_weights(pad_spatial(b.input(1), kernel_growth), groups);
  Expr bias = b.input(2);
  if (bias) {
    const Expr copies = expand(unsqueeze(bias, {0}), {element_count(original.strides), bias.dim(0)});
    bias = merge_axes(phases_first ? copies : transposed(copies), 0);
  }
  const Expr y = convolve(b.input(0), sub_pixel_weights(w, original.strides, phases_first), bias, window, groups);
  return pad_spatial(interleave(y, original.strides, phases_first), crops);
}

/// The convolution that gives one phase, with as many results as the longest phase has.
Expr convolve_phase(const Node& n, Builder& b, const Window& original, Expr w, const Ints& phase) {
  const size_t rank = original.rank();
  Window window = plain_window(Ints(rank, 1));
  for (size_t i = 0; i < rank; ++i) {
    const int64_t axis = static_cast<int64_t>(i) + 2;
    const int64_t stride = original.strides[i];
    const int64_t dilation = original.dilations[i];
    const int64_t place = phase[i] + original.pads[i];
    Ints reaching;
    for (int64_t k = original.kernel[i] - 1; k >= 0; --k) {
      if ((place - (k * dilation)) % stride == 0) reaching.push_back(k);
    }
    if (reaching.empty()) {
      w = slice(w, axis, 0, 1) * 0.0;
    } else {
      w = reversed(trim(w, axis, reaching.back(), 0, stride / std::gcd(stride, dilation)), axis);
      window.kernel[i] = std::ssize(reaching);
      window.dilations[i] = reaching.size() > 1 ? dilation / std::gcd(stride, dilation) : 1;
      window.pads[i] = ((reaching.front() * dilation) - place) / stride;
    }
    window.pads[i + rank] = floor_quotient(overhang(original, i) - 1, stride) + window.extent(i) - 1 - window.pads[i];
  }
  return convolve(b.input(0), w, b.input(2), window, n.int_attr("group"));
}

Outcome conv_transpose_by_phase(const Node& n, Builder& b) {
  const Window window = explicit_window(n);
  if (window.kernel == window.strides && all_equal(window.dilations, 1))
    return decline("one convolution gives all phases");
  require(element_count(window.strides) <= 64, "there are too many phases");
  const Expr w = as_conv_weights(b.input(1), n.int_attr("group"));
  Exprs phases;
  for (const Ints& phase : coordinates(window.strides)) phases.push_back(convolve_phase(n, b, window, w, phase));
  Ints crops(2 * window.rank(), 0);
  for (size_t i = 0; i < window.rank(); ++i) {
    const int64_t blocks = floor_quotient(overhang(window, i) - 1, window.strides[i]) + 1;
    crops[i + window.rank()] = overhang(window, i) - (blocks * window.strides[i]);
  }
  return pad_spatial(interleave(concat(phases, 1), window.strides, true), crops);
}

Outcome conv_transpose_pads_as_crop(const Node& n, Builder& b) {
  const Window window = explicit_window(n);
  if (all_equal(window.pads, 0) && all_equal(window.output_padding, 0)) return decline("there is no padding");
  Ints amounts = window.pads;
  for (int64_t& amount : amounts) amount = -amount;
  for (size_t i = 0; i < window.rank(); ++i) amounts[i + window.rank()] += window.output_padding[i];
  if (std::ranges::max(amounts) <= 0) return pad_spatial(slide(n, b.inputs(), unpadded(window)), amounts);
  // New positions hold the bias alone.
  const Expr y = pad_spatial(slide(n, {b.input(0), b.input(1)}, unpadded(window)), amounts);
  return plus(y, along_axis(b.input(2), 1, y.rank()));
}

Outcome col2im_as_conv_transpose(const Node& n, Builder& b) {
  const Expr columns = b.input(0);
  require_float(columns);
  const Ints image = b.input(1).ints();
  Window window = plain_window(b.input(2).ints());
  const size_t rank = window.rank();
  window.strides = n.ints_attr("strides", window.strides);
  window.dilations = n.ints_attr("dilations", window.dilations);
  window.pads = n.ints_attr("pads", window.pads);
  require(image.size() == rank && window.strides.size() == rank && window.dilations.size() == rank &&
              window.pads.size() == 2 * rank && rank > 0 && std::ranges::min(window.strides) > 0,
          "the attributes must match the image");
  const int64_t block = element_count(window.kernel);
  const Dim channels = unmerge_axis(columns, 1, block).dim(1);
  Shape grid{columns.dim(0) * channels, block};
  for (size_t i = 0; i < rank; ++i) {
    const int64_t room = image[i] + window.pads[i] + window.pads[i + rank] - window.extent(i);
    grid.emplace_back((room / window.strides[i]) + 1);
    window.output_padding[i] = room % window.strides[i];
  }
  const Expr identity = table(b, columns.dtype(), {block, block}, [block](int64_t i) { return i % (block + 1) == 0; });
  const Expr w = reshape(identity, joined({block, 1}, to_shape(window.kernel)));
  const Expr y = b.op("ConvTranspose", {reshape(columns, grid), w}, window_attributes(window));
  return reshape(y, joined({columns.dim(0), channels}, to_shape(image)));
}

}  // namespace

void add_conv_transpose_rules(Rules& rules) {
  constexpr std::string_view blocks =
      "(float[N,3,H,4] x, float[3,2,2,2] W, float[2] B) => (y) { y = ConvTranspose<strides=[2,2]>(x, W, B) }";
  constexpr std::string_view overlapping =
      "(float[N,3,H,4] x, float[3,2,3,3] W, float[2] B) => (y) { y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], "
      "output_padding=[1,1]>(x, W, B) }";
  constexpr std::string_view grouped =
      "(float[2,4,4,5] x, float[4,3,5,2] W, float[6] B) => (y) { y = ConvTranspose<group=2, strides=[2,3], "
      "pads=[5,0,1,1], output_padding=[0,2]>(x, W, B) }";
  constexpr std::string_view volume =
      "(float[1,2,2,3,2] x, float[2,3,2,3,1] W, float[3] B) => (y) { y = ConvTranspose<strides=[2,1,2]>(x, W, B) }";
  constexpr std::string_view dilated =
      "(float[2,2,6] x, float[2,3,4] W, float[3] B) => (y) { y = ConvTranspose<strides=[4], dilations=[6], "
      "pads=[3,2]>(x, W, B) }";
  rules.push_back({
      .name = "conv-transpose-as-sub-pixel",
      .roots = "ConvTranspose",
      .identity = "One convolution computes every phase of the output as channels, and DepthToSpace interleaves them.",
      .fires = {blocks, overlapping, grouped, volume,
                "(float[2,4,3,3] x, float[4,1,4,4] W, float[4] B) => (y) { y = ConvTranspose<group=4, strides=[2,2], "
                "pads=[1,1,1,1]>(x, W, B) }"},
      .declines = {dilated},
      .build = conv_transpose_as_sub_pixel,
  });
  rules.push_back({
      .name = "conv-transpose-by-phase",
      .roots = "ConvTranspose",
      .identity = "Each phase of the output is a convolution with just the weights that reach it, so no work is added.",
      .fires = {overlapping, grouped, volume, dilated},
      .declines = {blocks},
      .build = conv_transpose_by_phase,
  });
  rules.push_back({
      .name = "conv-transpose-pads-as-crop",
      .roots = "ConvTranspose",
      .identity = "pads crop the unpadded result, and output_padding extends it.",
      .fires = {overlapping, grouped, dilated},
      .declines = {blocks},
      .build = conv_transpose_pads_as_crop,
  });
  rules.push_back({
      .name = "col2im-as-conv-transpose",
      .roots = "Col2Im",
      .identity = "Col2Im is a transposed convolution whose weights are the identity matrix.",
      .fires =
          {"(float[N,12,12] x) => (y) <int64[2] image = {6,6}, int64[2] block = {2,3}> { y = Col2Im<strides=[2,1], "
           "pads=[1,0,0,2], dilations=[1,2]>(x, image, block) }"},
      .declines = {"(float[1,4,4] x, int64[2] image) => (y) <int64[2] block = {2,2}> { y = Col2Im(x, image, block) }"},
      .build = col2im_as_conv_transpose,
  });
}

}  // namespace onnxfit::layers
