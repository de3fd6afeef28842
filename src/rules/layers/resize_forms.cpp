// One Resize as others. A new spelling is accepted only if it blends the same positions with the same weights.
#include <algorithm>
#include <cmath>

#include "rules/helpers.hpp"
#include "rules/layers/resizing.hpp"

namespace onnxfit::layers {
namespace {

/// The node's meaning, without the options that make no difference to it.
Resizing essentials_of(const Node& n) {
  Resizing resizing = require(resizing_of(n), "the scales must be known");
  require(resizing.coordinates != "tf_crop_and_resize", "it must not crop");
  for (bool Resizing::* option : {&Resizing::antialias, &Resizing::exclude_outside}) {
    if (!(resizing.*option)) continue;
    Resizing without = resizing;
    without.*option = false;
    if (equivalent(resizing, without)) resizing = without;
  }
  return resizing;
}

Attributes attributes_of(const Resizing& resizing) {
  Attributes attributes{{"mode", resizing.mode}, {"coordinate_transformation_mode", resizing.coordinates}};
  if (resizing.mode == "nearest") attributes.set({"nearest_mode", resizing.rounding});
  if (resizing.mode == "cubic") attributes.set({"cubic_coeff_a", resizing.cubic_a});
  if (resizing.exclude_outside) attributes.set({"exclude_outside", 1});
  if (resizing.antialias) attributes.set({"antialias", 1});
  return attributes;
}

/// Omitted if no single-precision scales give the same result.
Expr resize_by_scales(Expr x, const Resizing& resizing) {
  Resizing written = resizing;
  std::vector<double> scales;
  for (ResizeAxis& axis : written.axes) {
    const auto scale = static_cast<float>(axis.scale);
    scales.push_back(axis.scale = scale);
    if (!axis.input.is_static() || !axis.output.is_static()) continue;
    // Runtimes take the size from a product in either precision.
    const auto size = static_cast<float>(axis.input.value());
    if (std::floor(scale * size) != axis.output.value() || std::floor(axis.scale * size) != axis.output.value())
      return {};
  }
  if (!equivalent(resizing, written)) return {};
  Builder& b = x.builder();
  return b.op("Resize", {x, {}, b.constant(DType::float32, {x.rank()}, scales)}, attributes_of(resizing));
}

Expr resize_by_sizes(Expr x, const Resizing& resizing) {
  Resizing written = resizing;
  Shape sizes;
  for (ResizeAxis& axis : written.axes) {
    require(axis.output.is_static() && axis.input.is_static(), "the sizes must be static");
    axis.scale = static_cast<double>(axis.output.value()) / static_cast<double>(axis.input.value());
    sizes.push_back(axis.output);
  }
  require(equivalent(resizing, written), "the scales must follow from the sizes");
  return x.builder().op("Resize", {x, {}, {}, x.builder().shape_vector(sizes)}, attributes_of(resizing));
}

Expr resize(Expr x, const Resizing& resizing) {
  const Expr y = resize_by_scales(x, resizing);
  return y ? y : resize_by_sizes(x, resizing);
}

bool has_extras(const Node& n, const Resizing& essentials) {
  return n.input(1) || n.has_attr("axes") || n.has_attr("keep_aspect_ratio_policy") ||
         essentials.antialias != (n.int_attr("antialias") != 0) ||
         essentials.exclude_outside != (n.int_attr("exclude_outside") != 0);
}

Outcome resize_with_scales(const Node& n, Builder& b) {
  const Resizing resizing = essentials_of(n);
  if (!b.input(3) && !has_extras(n, resizing)) return decline("it has plain scales already");
  const Expr y = resize_by_scales(b.input(0), resizing);
  require(static_cast<bool>(y), "the scales must be exact in single precision");
  return y;
}

Outcome resize_with_sizes(const Node& n, Builder& b) {
  const Resizing resizing = essentials_of(n);
  if (b.input(3) && !has_extras(n, resizing)) return decline("it has plain sizes already");
  return resize_by_sizes(b.input(0), resizing);
}

Outcome resize_in_mode(const Node& n, Builder& b, const std::string& coordinates, const std::string& rounding) {
  const Resizing original = essentials_of(n);
  Resizing resizing = original;
  resizing.coordinates = coordinates;
  if (resizing.mode == "nearest") resizing.rounding = rounding;
  if (resizing.coordinates == original.coordinates && resizing.rounding == original.rounding) {
    return decline("it has that mode already");
  }
  if (!equivalent(original, resizing)) return decline("{} coordinates would sample other positions", coordinates);
  return resize(b.input(0), resizing);
}

/// Resizes one axis or two, as the last axes of a 4-D tensor.
Expr resize_as_image(Expr x, Resizing resizing, const Ints& axes) {
  const int64_t count = std::ssize(axes);
  const int64_t kept = x.rank() - count;
  for (int64_t i = count - 1; i >= 0; --i) x = move_axis(x, axes[i], kept + i);
  const int64_t batch = kept > 1 ? 1 : 0;
  Shape shape{product(x.shape(), 0, batch), product(x.shape(), batch, kept)};
  if (count == 1) shape.emplace_back(1);
  std::vector<ResizeAxis> image;
  for (const Dim& size : shape) image.push_back({size, size});
  for (const int64_t axis : axes) image.push_back(resizing.axes[axis]);
  resizing.axes = image;
  Expr y = resize(reshape(x, joined(shape, trailing(x.shape(), kept))), resizing);
  y = reshape(y, leading(x.shape(), kept, trailing(y.shape(), 4 - count)));
  for (int64_t i = 0; i < count; ++i) y = move_axis(y, kept + i, axes[i]);
  return y;
}

Outcome resize_as_2d(const Node& n, Builder& b) {
  const Resizing resizing = essentials_of(n);
  Ints axes = resizing.changed_axes();
  Expr y = b.input(0);
  if (y.rank() == 4 && !axes.empty() && axes.front() >= 2) return decline("it resizes an image already");
  if (resizing.mode != "nearest") require_float(y);
  for (const int64_t i : axes.size() > 2 ? axes : Ints()) {
    // A step that keeps the shape would be a copy.
    const ResizeAxis& axis = resizing.axes[i];
    require(axis.scale < 1 || axis.scale >= 2 || provably_different(axis.input, axis.output),
            "each axis must change its size");
  }
  while (!axes.empty()) {
    const auto first = axes.end() - std::min<int64_t>(2, std::ssize(axes));
    y = resize_as_image(y, resizing, {first, axes.end()});
    axes.erase(first, axes.end());
  }
  return y;
}

int64_t smallest_divisor(int64_t number) {
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return divisor;
  }
  return number;
}

Outcome resize_nearest_in_two_steps(const Node& n, Builder& b) {
  const Resizing original = essentials_of(n);
  if (original.mode != "nearest") return decline("the mode must be nearest");
  Resizing first = original;
  first.coordinates = "asymmetric";
  first.rounding = "floor";
  require(equivalent(original, first), "it must repeat each element");
  Resizing second = first;
  for (const int64_t i : original.changed_axes()) {
    const int64_t step = smallest_divisor(require(original.axes[i].factor(), "the scales must be whole numbers"));
    first.axes[i].scale = static_cast<double>(step);
    second.axes[i].scale /= static_cast<double>(step);
    first.axes[i].output = second.axes[i].input = original.axes[i].input * step;
  }
  if (second.changed_axes().empty()) return decline("the scales are prime");
  return resize(resize(b.input(0), first), second);
}

}  // namespace

void add_resize_form_rules(Rules& rules) {
  constexpr std::string_view nearest =
      "(float[N,2,H,3] x) => (y) <float[4] scales = {1,1,2,3}> { y = Resize(x, \"\", scales) }";
  constexpr std::string_view linear =
      R"((float[2,2,4,3] x) => (y) <int64[2] sizes = {6,6}> { y = Resize<mode="linear", axes=[3,2],
         coordinate_transformation_mode="pytorch_half_pixel">(x, "", "", sizes) })";
  constexpr std::string_view fractional =
      R"((float[1,2,5,5] x) => (y) <float[4] scales = {1,1,1.5,0.7}> { y = Resize<mode="linear">(x, "", scales) })";
  rules.push_back({
      .name = "resize-with-scales",
      .roots = "Resize",
      .identity = "sizes, axes and options without effect become one scale per axis.",
      .fires = {linear},
      .declines = {nearest},
      .build = resize_with_scales,
  });
  rules.push_back({
      .name = "resize-with-sizes",
      .roots = "Resize",
      .identity = "scales, axes and options without effect become one size per axis.",
      .fires = {linear, R"((float[2,2,4,3] x) => (y) <float[4] scales = {1,1,0.5,2}> { y = Resize(x, "", scales) })"},
      .declines = {nearest, fractional},
      .build = resize_with_sizes,
  });
  rules.push_back({
      .name = "resize-asymmetric",
      .roots = "Resize",
      .identity = "Another mode becomes asymmetric with floor where it samples the same positions.",
      .fires = {nearest},
      .declines = {linear},
      .build = [](const Node& n, Builder& b) { return resize_in_mode(n, b, "asymmetric", "floor"); },
  });
  rules.push_back({
      .name = "resize-half-pixel",
      .roots = "Resize",
      .identity = "Another mode becomes half_pixel with round_prefer_floor where it samples the same positions.",
      .fires = {linear, R"((float[N,2,H,3] x) => (y) <float[4] scales = {1,1,2,4}> {
                y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", scales) })"},
      .declines = {nearest},
      .build = [](const Node& n, Builder& b) { return resize_in_mode(n, b, "half_pixel", "round_prefer_floor"); },
  });
  rules.push_back({
      .name = "resize-as-2d",
      .roots = "Resize",
      .identity = "Any axes are resized two at a time, as the height and width of a 4-D image.",
      .fires = {R"((float[N,2,L] x) => (y) <float[3] scales = {1,1,2}> { y = Resize<mode="linear">(x, "", scales) })",
                R"((float[2,2,3,4,2] x) => (y) <float[5] scales = {1,1,2,1.5,3}> {
                   y = Resize<mode="linear">(x, "", scales) })",
                R"((float[2,3,4,2] x) => (y) <int64[4] sizes = {2,5,7,2}> { y = Resize(x, "", "", sizes) })"},
      .declines = {nearest},
      .build = resize_as_2d,
  });
  rules.push_back({
      .name = "resize-nearest-in-two-steps",
      .roots = "Resize",
      .accuracy = Accuracy::exact,
      .identity = "Repeating each element a * b times is repeating it a times, and then b times.",
      .fires = {R"((float[N,2,H,3] x) => (y) <float[4] scales = {1,1,4,6}> { y = Resize(x, "", scales) })"},
      .declines = {nearest, linear},
      .build = resize_nearest_in_two_steps,
  });
}

}  // namespace onnxfit::layers
