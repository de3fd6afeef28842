// Identities that hold for convolutions, transposed convolutions and pools alike.

#include "rules/layers/sliding.hpp"

namespace onnxfit::layers {
namespace {

Outcome window_1d_as_2d(const Node& n, Builder& b) {
  Exprs inputs = b.inputs();
  if (inputs[0].rank() != 3) return decline("the window must be 1-D");
  require(!n.is_output_used(1), "the indices must be unused");
  Attributes changes;
  for (const char* name : {"kernel_shape", "strides", "dilations", "output_shape"}) {
    if (const Ints values = n.ints_attr(name); !values.empty()) changes.set({name, Ints{1, values.back()}});
  }
  if (const Ints extra = n.ints_attr("output_padding"); !extra.empty())
    changes.set({"output_padding", Ints{0, extra[0]}});
  if (const Ints pads = n.ints_attr("pads"); pads.size() == 2) changes.set({"pads", Ints{0, pads[0], 0, pads[1]}});
  inputs[0] = unsqueeze(inputs[0], {2});
  if (inputs.size() > 1) inputs[1] = unsqueeze(inputs[1], {2});
  return squeeze(b.like(n, inputs, changes), {2});
}

Outcome window_spelt_out(const Node& n, Builder& b) {
  const bool implicit = n.string_attr("auto_pad", "NOTSET") != "NOTSET" || n.has_attr("output_shape") ||
                        !n.has_attr("kernel_shape") || !n.has_attr("strides") || !n.has_attr("pads");
  const bool idle = n.outputs().size() > 1 || n.int_attr("storage_order", 0) != 0;
  if (!implicit && !idle) return decline("the window is spelt out already");
  return slide(n, b.inputs(), explicit_window(n));
}

Outcome window_stride_as_slice(const Node& n, Builder& b) {
  Window window = explicit_window(n);
  if (all_equal(window.strides, 1)) return decline("the strides are 1 already");
  require(n.int_attr("ceil_mode", 0) == 0, "ceil_mode must be off");
  if (n.op != "Conv") require_windows(b.input(0), window);
  const Ints strides = std::exchange(window.strides, Ints(window.rank(), 1));
  Expr y = slide(n, b.inputs(), window);
  for (int64_t axis = 0; axis < std::ssize(strides); ++axis) y = trim(y, axis + 2, 0, 0, strides[axis]);
  return y;
}

Outcome conv_bias_as_add(const Node& n, Builder& b) {
  if (!b.input(2)) return decline("there is no bias");
  return b.like(n, {b.input(0), b.input(1)}) + along_axis(b.input(2), 1, b.input(1).rank());
}

Outcome conv_split_groups(const Node& n, Builder& b) {
  const int64_t groups = n.int_attr("group");
  if (groups == 1) return decline("there is one group");
  require(groups <= most_copies, "there are too many groups to unroll");
  const Exprs inputs = split_evenly(b.input(0), 1, groups);
  const Exprs weights = split_evenly(b.input(1), 0, groups);
  const Exprs biases = b.input(2) ? split_evenly(b.input(2), 0, groups) : Exprs(groups);
  Exprs outputs;
  for (int64_t g = 0; g < groups; ++g) outputs.push_back(b.like(n, {inputs[g], weights[g], biases[g]}, {{"group", 1}}));
  return concat(outputs, 1);
}

// Both operators keep the grouped channels on axis 0 of the weights and one group's on axis 1.
Outcome conv_groups_as_dense(const Node& n, Builder& b) {
  const int64_t groups = n.int_attr("group");
  if (groups == 1) return decline("there is one group");
  const Expr w = b.input(1);
  Ints dims = w.dims();
  // It may stand for a Mul or an Add, whose NaN must stay in its channel.
  if (element_count(dims) == groups) return decline("it only scales each channel");
  require_no_nan_to_spread(n);
  require(element_count(dims) <= most_table_elements / groups, "the dense weights would be too large");
  const int64_t per_group = dims[0] / groups;
  const Expr own_group = table(b, w.dtype(), {dims[0], groups, 1},
                               [=](int64_t i) { return i / groups / per_group == i % groups ? 1.0 : 0.0; });
  const Expr blocks = reshape(w, {dims[0], 1, product(w.shape(), 1, w.rank())}) * own_group;
  dims[1] *= groups;
  return b.like(n, {b.input(0), reshape_to_dims(blocks, dims), b.input(2)}, {{"group", 1}});
}

/// Puts `gap` zeros between neighbours.
Expr spread(Expr x, int64_t axis, int64_t gap) {
  if (gap == 0 || x.size(axis) == 1) return x;
  const Expr column = unsqueeze(x, {axis + 1});
  Ints amounts(2 * column.rank(), 0);
  amounts[column.rank() + axis + 1] = gap;
  return trim(merge_axes(pad(column, amounts), axis), axis, 0, gap);
}

Outcome conv_dilation_into_kernel(const Node& n, Builder& b) {
  Window window = explicit_window(n);
  if (all_equal(window.dilations, 1)) return decline("there is no dilation");
  require_no_nan_to_spread(n);
  Expr w = b.input(1);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    require(window.extent(axis) <= most_copies, "the dilated kernel would be too large");
    w = spread(w, static_cast<int64_t>(axis) + 2, window.dilations[axis] - 1);
    window.kernel[axis] = window.extent(axis);
    window.dilations[axis] = 1;
  }
  return slide(n, {b.input(0), w, b.input(2)}, window);
}

}  // namespace

void add_window_rules(Rules& rules) {
  rules.push_back({
      .name = "window-1d-as-2d",
      .roots = "Conv ConvTranspose MaxPool AveragePool LpPool",
      .identity = "A 1-D window is a 2-D window over an image of height 1.",
      .fires = {"(float[N,4,L] x, float[6,2,3] W, float[6] B) => (y) { y = Conv<group=2, pads=[2,1], strides=[2], "
                "dilations=[2]>(x, W, B) }",
                "(float[2,3,5] x, float[3,2,3] W) => (y) { y = ConvTranspose<strides=[2], output_padding=[1]>(x, W) }",
                R"((float[2,3,L] x) => (y) { y = MaxPool<kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER">(x) })"},
      .declines = {"(float[1,1,4,4] x) => (y) { y = MaxPool<kernel_shape=[2,2]>(x) }",
                   "(float[1,1,4] x) => (y, i) { y, i = MaxPool<kernel_shape=[2]>(x) }"},
      .build = window_1d_as_2d,
  });
  rules.push_back({
      .name = "window-spelt-out",
      .roots = "Conv ConvTranspose MaxPool AveragePool LpPool",
      .identity = "auto_pad, output_shape and defaults become explicit sizes and pads; unused indices are dropped.",
      .fires =
          {R"((float[N,2,7,8] x, float[3,2,2,3] W) => (y) { y = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, W) })",
           R"((float[1,2,4,3] x, float[2,3,3,3] W) => (y) {
                   y = ConvTranspose<auto_pad="SAME_UPPER", strides=[2,2]>(x, W) })",
           "(float[2,2,5,5] x) => (y) { y, i = MaxPool<kernel_shape=[2,2], storage_order=1>(x) }"},
      .declines = {"(float[1,1,4] x) => (y) { y = MaxPool<kernel_shape=[2], strides=[1], pads=[0,0]>(x) }"},
      .build = window_spelt_out,
  });
  rules.push_back({
      .name = "window-stride-as-slice",
      .roots = "Conv MaxPool AveragePool",
      .identity = "A window of stride s gives every s-th result of the same window at stride 1.",
      .fires = {"(float[N,2,H,8] x, float[3,2,3,3] W) => (y) { y = Conv<strides=[2,3], pads=[1,0,1,2]>(x, W) }",
                "(float[2,2,9,8] x) => (y) { y = AveragePool<kernel_shape=[3,2], strides=[4,3], pads=[1,0,1,1]>(x) }"},
      .declines = {"(float[1,1,6] x) => (y) { y = MaxPool<kernel_shape=[3], strides=[2], ceil_mode=1>(x) }"},
      .build = window_stride_as_slice,
  });
  rules.push_back({
      .name = "conv-bias-as-add",
      .roots = "Conv ConvTranspose",
      .identity = "Conv(x, w, b) = Conv(x, w) + b.",
      .fires = {"(float[N,2,5,5] x, float[3,2,3,3] W, float[3] b) => (y) { y = Conv(x, W, b) }",
                "(float[2,2,5] x, float[2,3,3] W, float[3] B) => (y) { y = ConvTranspose<strides=[2]>(x, W, B) }"},
      .declines = {"(float[1,2,5] x, float[3,2,3] W) => (y) { y = Conv(x, W) }"},
      .build = conv_bias_as_add,
  });
  rules.push_back({
      .name = "conv-split-groups",
      .roots = "Conv ConvTranspose",
      .identity = "A grouped convolution is the Concat of one convolution per group.",
      .fires =
          {"(float[N,6,7,7] x, float[9,2,3,3] W, float[9] B) => (y) { y = Conv<group=3, dilations=[2,1]>(x, W, B) }",
           "(float[2,4,5] x, float[4,3,3] W) => (y) { y = ConvTranspose<group=2, strides=[2]>(x, W) }"},
      .declines = {"(float[1,2,5] x, float[3,2,3] W) => (y) { y = Conv(x, W) }"},
      .build = conv_split_groups,
  });
  rules.push_back({
      .name = "conv-groups-as-dense",
      .roots = "Conv ConvTranspose",
      .identity = "A grouped convolution is a dense one with block-diagonal weights.",
      .fires = {"(float[N,6,5,5] x, float[9,2,3,2] W, float[9] B) => (y) { y = Conv<group=3>(x, W, B) }",
                "(float[2,4,5] x, float[4,3,3] W) => (y) { y = ConvTranspose<group=2, strides=[2]>(x, W) }"},
      .declines = {"(float[1,2,5] x, float[3,2,3] W) => (y) { y = Conv(x, W) }",
                   "(float[1,2,5] x, float[2,1,1] W) => (y) { y = Conv<group=2>(x, W) }",
                   "(float[1,2,5] x) => (y) <float[2,1,2] w = {0.5,0.5,0.5,0.5}> { y = Conv<group=2>(x, w) }"},
      .build = conv_groups_as_dense,
  });
  rules.push_back({
      .name = "conv-dilation-into-kernel",
      .roots = "Conv ConvTranspose",
      .identity = "A dilated kernel is a larger one with zeros between its weights.",
      .fires =
          {"(float[N,4,9,9] x, float[4,2,3,2] W) => (y) { y = Conv<group=2, dilations=[2,3], strides=[2,1]>(x, W) }",
           "(float[2,2,5] x, float[2,3,3] W) => (y) { y = ConvTranspose<dilations=[2], pads=[1,2]>(x, W) }"},
      .declines = {"(float[1,2,5] x, float[3,2,3] W) => (y) { y = Conv(x, W) }"},
      .build = conv_dilation_into_kernel,
  });
}

}  // namespace onnxfit::layers
