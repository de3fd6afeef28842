// Convolutions, pools and other operators that slide a window.
#include "ops/families/family.hpp"
#include "ops/geometry.hpp"

namespace onnxfit::families {
namespace {

Dim slid_size(const Node& node, const Window& window, size_t axis, const Dim& size) {
  const int64_t stride = window.strides[axis];
  const int64_t before = window.pads[axis];
  const int64_t padding = before + window.pads[axis + window.rank()];
  if (has(node, Trait::transposed)) {
    return ((size - 1) * stride) + window.output_padding[axis] + window.extent(axis) - padding;
  }
  const Dim room = size + padding - window.extent(axis);
  const bool is_pool = has(node, Trait::pool);
  const bool rounds_up = node.int_attr("ceil_mode", 0) != 0 && !node.string_attr("auto_pad", "").starts_with("SAME");
  if (room.is_static() && room.value() < 0) {
    // Runtimes give a pool one clipped window as long as the overhang is under a stride, and then none.
    if (is_pool && -room.value() < 2 * stride) return -room.value() < stride ? 1 : 0;
    fail("a window of {} does not fit a size of {}", window.extent(axis), (size + padding).text());
  }
  if (!rounds_up) {
    const Dim whole = floor_div(room, stride) + 1;
    const bool may_clip = is_pool && stride > 1 && !holds_window(window, axis, size);
    return may_clip ? qualified(whole, fmt::format("{} by {}", room.key(), stride)) : whole;
  }

  // A last window that would start in the padding is dropped.
  Dim count = ceil_div(room, stride) + 1;
  if (padding - before + stride <= window.extent(axis)) return count;
  if (!count.is_static()) return Dim::unknown();
  return (count.value() - 1) * stride >= size.value() + before ? count - 1 : count;
}

/// The output of a sliding window over `input`, with its channels unchanged.
Shape slid_shape(const Node& node, const Shape& input) {
  Shape shape = input;
  const std::optional<Window> window = window_of(node);
  const bool same = node.string_attr("auto_pad", "").starts_with("SAME") && !has(node, Trait::transposed);
  const Ints strides = node.ints_attr("strides", Ints(input.size() - 2, 1));
  for (size_t axis = 0; axis + 2 < input.size(); ++axis) {
    Dim& size = shape[axis + 2];
    if (window) {
      size = slid_size(node, *window, axis, size);
    } else {
      // ONNX Runtime pads a pool as if it had no dilation.
      const bool is_dilated_pool = has(node, Trait::pool) && element_count(node.ints_attr("dilations")) > 1;
      size = same && !is_dilated_pool && axis < strides.size() ? ceil_div(size, strides[axis]) : Dim::unknown();
    }
  }
  return shape;
}

void convolution_type(Node& node) {
  const Shape* weights = shape_of_rank(node.input(weights_slot(node)), 3);
  const Shape* input = shape_of_rank(node.input(0), 3);
  std::optional<Shape> shape;
  if (input || weights) shape = slid_shape(node, input ? *input : unknown_shape(weights->size()));
  if (shape) {
    const int64_t groups = node.int_attr("group");
    if (groups < 1) fail("group is {}", groups);
    const Dim channels = std::exchange((*shape)[1], Dim::unknown());
    if (weights) {
      const bool transposed = has(node, Trait::transposed);
      if (weights->size() != shape->size()) fail("the input and the weights differ in rank");
      same_size(channels, transposed ? (*weights)[0] : (*weights)[1] * groups, "the input's and the weights' channels");
      if ((*weights)[0].is_static() && (*weights)[0].value() % groups != 0)
        fail("{} groups do not divide the weights", groups);
      (*shape)[1] = transposed ? (*weights)[1] * groups : (*weights)[0];
    }
  }
  set_output(node, 0, product_dtype(node), std::move(shape));
}

void pool_type(Node& node) {
  if (node.ints_attr("kernel_shape").empty()) fail("kernel_shape is missing");
  const Shape* input = shape_of_rank(node.input(0), 3);
  const Shape shape = slid_shape(node, input ? *input : unknown_shape(node.ints_attr("kernel_shape").size() + 2));
  set_output(node, shape);
  set_output(node, 1, DType::int64, shape);
}

void global_pool_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (shape_of_rank(node.input(0), 2)) std::fill(shape->begin() + 2, shape->end(), 1);
  set_output(node, std::move(shape));
}

/// Whether each last window that ceil_mode drops starts in padding that no other reads. `pads` loses that.
bool drops_unread_padding(const Window& window, const Shape& input, const Shape& output, Ints& pads) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    int64_t& end = pads[axis + window.rank()];
    const Dim room = input[axis + 2] + pads[axis] + end - window.extent(axis);
    const Dim overhang = ((output[axis + 2] - 1) * window.strides[axis]) - room;
    if (overhang.is_static()) end += std::min<int64_t>(overhang.value(), 0);
    if (end < 0) return false;
  }
  return pads != window.pads;
}

/// Spells out the pads where ONNX's own inference gives another size than runtimes do, since its checker would refuse
/// the true one: a last window that ceil_mode drops, and output_padding beside auto_pad.
void finish_window(Node& node) {
  const bool transposed = has(node, Trait::transposed);
  const bool is_suspect = transposed
                              ? node.string_attr("auto_pad").starts_with("SAME") && !node.has_attr("output_shape")
                              : node.int_attr("ceil_mode") != 0;
  const Shape* input = shape_of(node.input(0));
  const Shape* output = shape_of(node.output());
  const std::optional<Window> window = is_suspect && input && output ? window_of(node) : std::nullopt;
  if (!window) return;
  const auto trim_only = [&] {
    Ints trimmed = window->pads;
    if (transposed || !drops_unread_padding(*window, *input, *output, trimmed)) return;
    node.attributes.erase("auto_pad");
    node.attributes.set({"pads", trimmed});
  };
  Ints pads = window->pads;
  bool differs = transposed && window->output_padding != Ints(window->rank());
  for (size_t axis = 0; !transposed && axis < window->rank(); ++axis) {
    int64_t& end = pads[axis + window->rank()];
    const Dim room = (*input)[axis + 2] + pads[axis] + end - window->extent(axis);
    const Dim overhang = (((*output)[axis + 2] - 1) * window->strides[axis]) - room;
    if (!overhang.is_static()) return trim_only();
    differs |= overhang.value() < 0;
    end += std::max<int64_t>(overhang.value(), 0);
    if (end >= window->kernel[axis]) return trim_only();
  }
  if (!differs || (pads != window->pads && node.int_attr("count_include_pad", 0) != 0)) return trim_only();
  node.attributes.erase("ceil_mode");
  node.attributes.erase("auto_pad");
  node.attributes.set({"pads", pads});
}

void upgrade_average_pool(Node& node, int opset) {
  if (opset < 19 && node.int_attr("count_include_pad") != 0) node.attributes.set({std::string(divides_by_kernel), 1});
  defer(node);
}

void finish_average_pool(Node& node) {
  finish_window(node);
  if (node.has_attr(divides_by_kernel) && !may_overhang(node) && !has_misread_pads(node)) {
    node.attributes.erase(divides_by_kernel);
  }
}

void restate_average_pool(Speller& s) {
  s.out.attributes.erase(divides_by_kernel);
  if (s.node.int_attr("count_include_pad") == 0) return;
  if (s.node.has_attr(divides_by_kernel) == (s.opset < 19) || !may_overhang(s.node)) return;
  s.needs(19, "count_include_pad with a window that passes the padding");
  if (s.opset >= 19) s.out.fault = "count_include_pad with a window that passes the padding changed in opset 19";
}

void upgrade_dft(Node& node, int opset) {
  if (opset >= 20 || node.input(2)) return;
  node.attributes.set({"axis", 1});
  move_attributes(node, opset);
}

void restate_dft(Speller& s) {
  if (!s.node.input(2)) s.out.attributes.set({"axis", -2});
}

/// ONNX's own inference forgets this default.
void upgrade_stft(Node& node, int /*opset*/) { node.attributes.set({"onesided", node.int_attr("onesided")}); }

}  // namespace

void add_windows(OpTable& ops) {
  using enum Trait;
  // clang-format off
  using enum Role;
  const History explicit_pads{.upgrade = [](Node& n, int) { defer(n); }, .finish = finish_window};
  ops.add({.traits = convolution, .roles = {data, weights}, .special_values = of_layer, .multiply_adds = convolution_work}, {
    {.ops = "Conv", .traits = window | bilinear, .type = convolution_type},
    {.ops = "ConvTranspose", .traits = window | bilinear | transposed, .type = convolution_type, .history = explicit_pads},
    {.ops = "ConvInteger", .traits = window | quantized, .roles = {data, weights, setting, setting}, .type = convolution_type},
    {.ops = "QLinearConv", .traits = window | quantized, .roles = qlinear_roles, .type = convolution_type, .float_op = "Conv"},
    {.ops = "DeformConv"},
    {.ops = "CausalConvWithState", .history = {.newer_attributes = [] { return Attributes{{"dilation", 1}}; }}},
  });

  const Trait bounded = non_expansive | homogeneous;
  ops.add({.traits = pool, .special_values = defined_everywhere}, {
    {.ops = "AveragePool", .traits = window | bounded, .type = pool_type,
     .history = {.upgrade = upgrade_average_pool, .finish = finish_average_pool, .restate = restate_average_pool}},
    {.ops = "MaxPool", .traits = window | bounded | extremum | exact, .type = pool_type, .special_values = preserved,
     .history = explicit_pads},
    {.ops = "LpPool", .traits = window, .type = pool_type, .history = explicit_pads},
    {.ops = "GlobalAveragePool", .traits = bounded, .type = global_pool_type},
    {.ops = "GlobalMaxPool", .traits = bounded | extremum | exact | selection, .type = global_pool_type,
     .special_values = preserved},
    {.ops = "GlobalLpPool", .type = global_pool_type},
  });

  ops.add({}, {
    {.ops = "MaxUnpool", .roles = {data, index},
     .limit = [](const Node& n, size_t) -> Limit { return length_of(n.input(0), -1).value_or(1); }},
    {.ops = "Col2Im", .roles = {data, count, count}, .special_values = defined_everywhere},
    {.ops = "DFT", .roles = {data, count, setting}, .special_values = defined_everywhere,
     .history = {.moved = {{{"axis", 2, 20, Moved::int_scalar}}}, .upgrade = upgrade_dft, .restate = restate_dft,
                 .restate_before = 20}},
    {.ops = "STFT", .roles = {data, count, data, count}, .special_values = defined_everywhere,
     .history = {.upgrade = upgrade_stft}},
  });
  // clang-format on
}

}  // namespace onnxfit::families
