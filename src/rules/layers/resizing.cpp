#include "rules/layers/resizing.hpp"

#include <algorithm>
#include <cmath>

#include "ops/geometry.hpp"

namespace onnxfit::layers {
namespace {

constexpr int64_t longest_axis = int64_t{1} << 22U;

bool read_region(const Node& node, std::vector<ResizeAxis>& axes) {
  const Tensor* roi = node.constant_input(1);
  const Ints listed = node.ints_attr("axes", iota(0, std::ssize(axes)));
  if (!roi || roi->size() != 2 * std::ssize(listed)) return false;
  const std::vector<double> bounds = roi->doubles();
  for (size_t i = 0; i < listed.size(); ++i) {
    ResizeAxis& axis = axes[normal_axis(listed[i], std::ssize(axes))];
    axis.start = bounds[i];
    axis.end = bounds[i + listed.size()];
  }
  return true;
}

/// Where an output position lies in the input.
template <typename Real>
Real source_position(const std::string& coordinates, const ResizeAxis& axis, int64_t position) {
  const auto x = static_cast<Real>(position);
  const auto scale = static_cast<Real>(axis.scale);
  const auto size = static_cast<Real>(axis.input.value());
  const auto count = static_cast<Real>(axis.output.value());
  const Real half = 0.5;
  // ONNX Runtime and PyTorch spread the corners over the rounded length, where ONNX has the unrounded one.
  const double unrounded = axis.scale * static_cast<double>(axis.input.value());
  const Real length = std::abs(unrounded - count) < 1e-6 * count ? count : static_cast<Real>(unrounded);
  if (coordinates == "asymmetric") return x / scale;
  if (coordinates == "tf_half_pixel_for_nn") return (x + half) / scale;
  if (coordinates == "align_corners") return count == 1 ? 0 : x * (size - 1) / (count - 1);
  if (coordinates == "tf_crop_and_resize") {
    const auto start = static_cast<Real>(axis.start);
    const auto end = static_cast<Real>(axis.end);
    if (count == 1) return half * (start + end) * (size - 1);
    return (start * (size - 1)) + (x * (end - start) * (size - 1) / (count - 1));
  }
  if (coordinates == "pytorch_half_pixel" && count == 1) return 0;
  if (coordinates != "half_pixel_symmetric") return ((x + half) / scale) - half;
  return static_cast<Real>((size / 2 * (1 - (count / length))) + ((x + 0.5) / scale) - 0.5);
}

double rounded(const std::string& rounding, double x) {
  if (rounding == "floor") return std::floor(x);
  if (rounding == "ceil") return std::ceil(x);
  return rounding == "round_prefer_ceil" ? std::floor(x + 0.5) : std::ceil(x - 0.5);
}

double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((((a + 2) * distance) - (a + 3)) * distance * distance) + 1;
  return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

Blend interpolate(const Resizing& resizing, const ResizeAxis& axis, double position) {
  const bool cubic = resizing.mode == "cubic";
  const double squeeze = resizing.antialias ? std::min(axis.scale, 1.0) : 1.0;
  const double radius = (cubic ? 2 : 1) / squeeze;
  const auto last = static_cast<int64_t>(std::floor(position + radius));
  Blend blend;
  double total = 0;
  for (auto i = static_cast<int64_t>(std::ceil(position - radius)); i <= last; ++i) {
    const double distance = std::abs(static_cast<double>(i) - position) * squeeze;
    const double weight = cubic ? cubic_weight(distance, resizing.cubic_a) : 1 - distance;
    const int64_t index = std::clamp<int64_t>(i, 0, axis.input.value() - 1);
    if (std::abs(weight) < 1e-12 || (resizing.exclude_outside && index != i)) continue;
    if (blend.empty() || blend.back().index != index) blend.push_back({index, 0});
    blend.back().weight += weight;
    total += weight;
  }
  for (Source& source : blend) source.weight /= total;
  return blend;
}

Blend blend_at(const Resizing& resizing, const ResizeAxis& axis, int64_t position) {
  if (!axis.changes()) return {{position, 1}};
  // Which side of a tie a position falls on is decided in single precision, as runtimes do.
  const double coarse = source_position<float>(resizing.coordinates, axis, position);
  const auto last = static_cast<double>(axis.input.value() - 1);
  if (resizing.coordinates == "tf_crop_and_resize" && !(coarse >= 0 && coarse <= last)) return {};
  if (resizing.mode == "nearest")
    return {{static_cast<int64_t>(std::clamp(rounded(resizing.rounding, coarse), 0.0, last)), 1}};
  return interpolate(resizing, axis, source_position<double>(resizing.coordinates, axis, position));
}

bool same_blend(const Blend& a, const Blend& b) {
  return std::ranges::equal(a, b, [](const Source& x, const Source& y) {
    return x.index == y.index && std::abs(x.weight - y.weight) < 1e-6;
  });
}

bool same_static_axis(const Resizing& a, const Resizing& b, size_t axis) {
  const auto first = blends_of(a, axis);
  const auto second = blends_of(b, axis);
  return first && second && std::ranges::equal(*first, *second, same_blend);
}

/// With a whole factor the pattern repeats, so a few sizes stand for all.
bool same_dynamic_axis(Resizing a, Resizing b, size_t axis) {
  if (a.axes[axis].scale != b.axes[axis].scale) return false;
  if (a.coordinates == b.coordinates && a.rounding == b.rounding && a.exclude_outside == b.exclude_outside &&
      a.antialias == b.antialias) {
    return true;
  }
  const std::optional<int64_t> factor = a.axes[axis].factor();
  if (!factor || a.coordinates == "align_corners" || b.coordinates == "align_corners") return false;
  return std::ranges::all_of(Ints{1, 2, 7}, [&](int64_t size) {
    a.axes[axis].input = b.axes[axis].input = size;
    a.axes[axis].output = b.axes[axis].output = size * *factor;
    return same_static_axis(a, b, axis);
  });
}

}  // namespace

std::optional<int64_t> ResizeAxis::factor() const {
  if (scale != std::floor(scale) || scale < 1 || scale > longest_axis || start != 0 || end != 1) return std::nullopt;
  return static_cast<int64_t>(scale);
}

Ints Resizing::changed_axes() const {
  Ints changed = iota(0, std::ssize(axes));
  std::erase_if(changed, [&](int64_t axis) { return !axes[axis].changes(); });
  return changed;
}

std::optional<Resizing> resizing_of(const Node& node) {
  const std::optional<Shape>& input = node.input(0)->type.shape;
  const std::optional<Shape>& output = node.output()->type.shape;
  if (!input || !output || input->size() != output->size()) return std::nullopt;
  const std::optional<std::vector<double>> scales = resize_scales(node);
  if (!scales || !std::ranges::all_of(*scales, [](double scale) { return scale > 0; })) return std::nullopt;
  Resizing resizing{.mode = node.string_attr("mode"),
                    .coordinates = node.string_attr("coordinate_transformation_mode"),
                    .rounding = node.string_attr("nearest_mode"),
                    .cubic_a = node.float_attr("cubic_coeff_a"),
                    .exclude_outside = node.int_attr("exclude_outside") != 0,
                    .antialias = node.int_attr("antialias") != 0,
                    .extrapolation = node.float_attr("extrapolation_value")};
  for (size_t i = 0; i < input->size(); ++i) resizing.axes.push_back({(*input)[i], (*output)[i], (*scales)[i]});
  // ONNX Runtime and PyTorch copy a tensor whose shape stays, whatever the scales.
  if (input == output && resizing.coordinates != "tf_crop_and_resize") {
    for (ResizeAxis& axis : resizing.axes) axis.scale = 1;
  }
  if (resizing.coordinates == "tf_crop_and_resize" && !read_region(node, resizing.axes)) return std::nullopt;
  return resizing;
}

std::optional<std::vector<Blend>> blends_of(const Resizing& resizing, size_t axis) {
  const ResizeAxis& sizes = resizing.axes[axis];
  for (const Dim& size : {sizes.input, sizes.output}) {
    if (!size.is_static() || size.value() < 1 || size.value() > longest_axis) return std::nullopt;
  }
  std::vector<Blend> blends;
  for (int64_t position = 0; position < sizes.output.value(); ++position) {
    blends.push_back(blend_at(resizing, sizes, position));
  }
  return blends;
}

bool equivalent(const Resizing& a, const Resizing& b) {
  for (size_t axis = 0; axis < a.axes.size(); ++axis) {
    if (!a.axes[axis].changes() && !b.axes[axis].changes()) continue;
    if (!(a.axes[axis].input.is_static() ? same_static_axis(a, b, axis) : same_dynamic_axis(a, b, axis))) return false;
  }
  return true;
}

}  // namespace onnxfit::layers
