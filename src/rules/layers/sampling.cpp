// Operators that read an image at computed positions. Positions stay floats, and masks are
// arithmetic, until one Cast before each Gather.
#include <algorithm>

#include "ir/symbols.hpp"
#include "rules/float16.hpp"
#include "rules/layers/sliding.hpp"

namespace onnxfit::layers {
namespace {

/// The most pixels whose offsets are counted in floats, which must hold their halves too.
constexpr int64_t float32_pixels = int64_t{1} << 22U;
constexpr int64_t float16_pixels = 1024;

/// One of the pixels that an interpolation reads along an axis. An omitted weight is 1.
struct Tap {
  Expr index;
  Expr weight;
};
using Taps = std::vector<Tap>;

Expr times(Expr x, Expr factor) { return x && factor ? x * factor : x ? x : factor; }

Expr size_like(Expr x, const Dim& size) { return size_as(x.builder(), x.dtype(), size); }

Expr clamped(Expr index, const Dim& size) {
  return index.builder().op("Clip", {index, scalar_like(index, 0), size_like(index, size - 1)});
}

Taps linear_taps(Expr position) {
  const Expr below = unary("Floor", position);
  const Expr fraction = position - below;
  return {{below, 1.0 - fraction}, {below + 1.0, fraction}};
}

Taps cubic_taps(Expr position) {
  constexpr double a = -0.75;
  const Expr below = unary("Floor", position);
  const Expr t = position - below;
  const Expr u = 1.0 - t;
  const auto near = [](Expr d) { return (d * (a + 2) - (a + 3)) * d * d + 1.0; };
  const Expr far = t * u * a;
  return {{below - 1.0, far * u}, {below, near(t)}, {below + 1.0, near(u)}, {below + 2.0, far * t}};
}

/// Gives pixels outside the image no weight.
Taps zero_outside(Taps taps, const Dim& size) {
  for (Tap& tap : taps) {
    const Expr inside = clamped(tap.index, size);
    const Expr beyond = tap.index - inside;
    // Whole numbers differ by 0, or by 1 and more.
    tap = {inside, times(unary("Relu", 1.0 - beyond * beyond), tap.weight)};
  }
  return taps;
}

/// Mirrors at the outer pixels' centres, or at their outer edges.
Expr reflected(Expr index, const Dim& size, bool at_centres) {
  const double low = at_centres ? 0 : -0.5;
  const Expr period = binary("Max", size_like(index, at_centres ? size - 1 : size) * 2.0, 1);
  const Expr offset = index - low;
  return unary("Abs", offset - unary("Floor", offset / period + 0.5) * period) + low;
}

/// A float that stands for a whole number, in another type. Cast truncates, so aim at the middle.
Expr whole(Expr x, DType type) { return cast(is_float(x.dtype()) && !is_float(type) ? x + 0.5 : x, type); }

/// The weighted pixels around each position, as [..., channels]. `image_index` and the taps, which
/// have one list per spatial axis, broadcast to [...].
Exprs weighted_pixels(Expr images, Expr image_index, const std::vector<Taps>& taps, int64_t float_pixels) {
  Builder& b = images.builder();
  const Dim count = images.dim(0) * product(images.shape(), 2, images.rank());
  Expr rows = reshape(move_axis(images, 1, -1), {count, images.dim(1)});
  // An image without pixels is all padding, so it gets one of zeros for every index to point at.
  const bool may_be_empty = !provably_positive(product(images.shape(), 2, images.rank()));
  if (may_be_empty) rows = pad(rows, {0, 0, 1, 0});
  // More devices compute with floats than with integers.
  const bool small = count.is_static() && count.value() <= float32_pixels;
  const DType index_type = small ? DType::int32 : DType::int64;
  const DType counter = small && count.value() <= float_pixels ? taps[0][0].index.dtype() : index_type;
  Taps corners{{images.dim(0) == Dim(1) ? Expr() : cast(image_index, counter), {}}};
  for (int64_t axis = 0; axis < std::ssize(taps); ++axis) {
    Taps finer;
    for (const Tap& corner : corners) {
      const Expr start = corner.index ? corner.index * size_as(b, counter, images.dim(axis + 2)) : Expr();
      for (const Tap& tap : taps[axis])
        finer.push_back({plus(whole(tap.index, counter), start), times(corner.weight, tap.weight)});
    }
    corners = std::move(finer);
  }
  Exprs pixels;
  for (const Tap& corner : corners) {
    const Expr index = may_be_empty ? clamped(corner.index, count + 1) : corner.index;
    const Expr picked = b.op("Gather", {rows, whole(index, index_type)});
    pixels.push_back(corner.weight ? picked * unsqueeze(cast(corner.weight, images.dtype()), {corner.weight.rank()})
                                   : picked);
  }
  return pixels;
}

Taps grid_taps(const Node& n, Expr coordinate, const Dim& size) {
  const std::string mode = n.string_attr("mode");
  const std::string padding = n.string_attr("padding_mode");
  const bool corners = n.int_attr("align_corners") != 0;
  // In the order of the definition, so that `nearest` breaks ties alike.
  const Expr position = corners ? (coordinate + 1.0) * 0.5 * size_like(coordinate, size - 1)
                                : ((coordinate + 1.0) * size_like(coordinate, size) - 1.0) * 0.5;
  Taps taps = mode == "nearest"         ? Taps{{unary("Round", position), {}}}
              : mode.ends_with("cubic") ? cubic_taps(position)
                                        : linear_taps(position);
  if (padding == "zeros") return zero_outside(taps, size);
  for (Tap& tap : taps)
    tap.index = clamped(padding == "border" ? tap.index : reflected(tap.index, size, corners), size);
  return taps;
}

template <int64_t FloatPixels>
Outcome grid_sample_as_gathers(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  require_float(x);
  const int64_t rank = x.rank() - 2;
  require(rank >= 1 && rank <= 3, "the image must have 1 to 3 axes");
  const Expr grid = widened(b.input(1));
  const Shape points{grid.dim(0), product(grid.shape(), 1, rank + 1)};
  // The grid lists the last axis first.
  const Exprs coordinates = split_evenly(reshape(grid, joined(points, {rank})), 2, rank);
  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    taps.push_back(grid_taps(n, reshape(coordinates[rank - 1 - axis], points), x.dim(axis + 2)));
  }
  const Expr y =
      combine("Add", weighted_pixels(x, along_axis(positions(b, grid.dtype(), points[0]), 0, 2), taps, FloatPixels));
  return reshape(transposed(y), joined({points[0], x.dim(1)}, leading(trailing(grid.shape(), 1), -1)));
}

Outcome affine_grid_as_matmul(const Node& n, Builder& b) {
  const Expr theta = b.input(0);
  const Ints size = b.input(1).ints();
  const int64_t rank = std::ssize(size) - 2;
  require(rank == 2 || rank == 3, "the image must have 2 or 3 axes");
  const Ints image(size.begin() + 2, size.end());
  const bool corners = n.int_attr("align_corners") != 0;
  require(!corners || std::ranges::min(image) > 1, "aligned corners need two positions on each axis");
  const int64_t count = element_count(image);
  const Expr base = table(b, theta.dtype(), {rank + 1, count}, [=](int64_t i) {
    if (i / count == rank) return 1.0;
    int64_t point = i % count;
    int64_t axis = rank - 1;
    for (; axis > rank - 1 - (i / count); --axis) point /= image[axis];
    const auto steps = static_cast<double>((2 * (point % image[axis])) + (corners ? 0 : 1));
    return (steps / static_cast<double>(image[axis] - (corners ? 1 : 0))) - 1;
  });
  return reshape(transposed(matmul(theta, base)), joined(joined({theta.dim(0)}, to_shape(image)), {rank}));
}

/// 1 where x >= 0, else 0.
Expr not_negative(Expr x) { return clip(unary("Floor", x) + 1.0, 0, 1); }

/// The taps along one axis of every region, as [regions, bins * samples].
Taps region_taps(const Node& n, Expr begin, Expr end, int64_t bins, const Dim& size) {
  const int64_t samples = n.int_attr("sampling_ratio");
  const bool half_pixel = n.string_attr("coordinate_transformation_mode") == "half_pixel";
  const Expr length = half_pixel ? end - begin : binary("Max", end - begin, 1);
  const Expr fractions =
      (positions(begin.builder(), begin.dtype(), bins * samples) + 0.5) / static_cast<double>(bins * samples);
  const Expr position = (half_pixel ? begin - 0.5 : begin) + length * fractions;
  // A sample up to one pixel outside takes the edge; one beyond that is zero.
  const Expr near = not_negative(position + 1.0) * not_negative(size_like(position, size) - position);
  Taps taps = linear_taps(clamped(position, size));
  for (Tap& tap : taps) tap = {clamped(tap.index, size), tap.weight * near};
  return taps;
}

template <int64_t FloatPixels>
Outcome roi_align_as_gathers(const Node& n, Builder& b) {
  const int64_t samples = n.int_attr("sampling_ratio");
  if (samples <= 0) return decline("sampling_ratio must be given, or the samples vary with the regions");
  const Expr x = b.input(0);
  require(x.rank() == 4 && samples <= most_copies, "the input must be an image, and the samples few");
  require(provably_positive(x.dim(1)), "the number of channels must be known");
  const Exprs box = split_evenly(widened(b.input(1)) * n.float_attr("spatial_scale"), 1, 4);
  std::vector<Taps> taps{region_taps(n, box[1], box[3], n.int_attr("output_height"), x.dim(2)),
                         region_taps(n, box[0], box[2], n.int_attr("output_width"), x.dim(3))};
  for (Tap& tap : taps[0]) tap = {unsqueeze(tap.index, {2}), unsqueeze(tap.weight, {2})};
  for (Tap& tap : taps[1]) tap = {unsqueeze(tap.index, {1}), unsqueeze(tap.weight, {1})};
  // ONNX's "max" is the largest of the weighted pixels, not of their sums.
  const bool largest = n.string_attr("mode") == "max";
  const Expr y =
      combine(largest ? OpId("Max") : "Add", weighted_pixels(x, along_axis(b.input(2), 0, 3), taps, FloatPixels));
  Window bin = plain_window({samples, samples});
  bin.strides = bin.kernel;
  return unary(largest ? OpId("MaxPool") : "AveragePool", move_axis(y, -1, 1), window_attributes(bin));
}

/// Where each position of the kernel lies along one axis, for each output position: [kernel * outputs].
Expr undeformed_positions(Builder& b, DType dtype, const Window& window, const Ints& outputs, size_t axis) {
  const int64_t count = element_count(outputs);
  return table(b, dtype, {element_count(window.kernel) * count}, [=](int64_t i) {
    const int64_t tap = axis == 0 ? i / count / window.kernel[1] : i / count % window.kernel[1];
    const int64_t output = axis == 0 ? i % count / outputs[1] : i % outputs[1];
    return static_cast<double>((output * window.strides[axis]) + (tap * window.dilations[axis]) - window.pads[axis]);
  });
}

template <int64_t FloatPixels>
Outcome deform_conv_as_gathers(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const Expr w = b.input(1);
  require(x.rank() == 4, "the window must be 2-D");
  Window window = plain_window({w.size(2), w.size(3)});
  window.strides = n.ints_attr("strides", window.strides);
  window.dilations = n.ints_attr("dilations", window.dilations);
  window.pads = n.ints_attr("pads", window.pads);
  require(window.strides.size() == 2 && window.dilations.size() == 2 && window.pads.size() == 4,
          "the attributes must match the image");
  const Ints outputs{b.input(2).size(2), b.input(2).size(3)};
  const int64_t kernel = element_count(window.kernel);
  const int64_t count = element_count(outputs);
  // Each group of channels with offsets of its own is an image of its own.
  const int64_t groups = n.int_attr("offset_group");
  require(groups > 0 && x.size(1) % groups == 0, "offset_group must divide the channels");
  const Expr images = reshape(x, {x.dim(0) * groups, x.size(1) / groups, x.dim(2), x.dim(3)});
  const Shape points{images.dim(0), kernel * count};
  const Exprs offsets = halves(reshape(widened(b.input(2)), {images.dim(0), kernel, 2, count}), 2);
  std::vector<Taps> taps;
  for (size_t axis = 0; axis < 2; ++axis) {
    const Expr regular = undeformed_positions(b, offsets[axis].dtype(), window, outputs, axis);
    taps.push_back(zero_outside(linear_taps(reshape(offsets[axis], points) + regular), x.shape()[axis + 2]));
  }
  const Expr image_index = along_axis(positions(b, offsets[0].dtype(), points[0]), 0, 2);
  Expr patches = combine("Add", weighted_pixels(images, image_index, taps, FloatPixels));
  if (b.input(4)) patches = patches * reshape(b.input(4), joined(points, {1}));
  patches = reshape(transposed(patches), {x.dim(0), x.size(1) * kernel, outputs[0], outputs[1]});
  return convolve(patches, reshape(w, {w.dim(0), w.size(1) * kernel, 1, 1}), b.input(3), plain_window({1, 1}),
                  n.int_attr("group"));
}

}  // namespace

void add_sampling_rules(Rules& rules) {
  rules.push_back({
      .name = "grid-sample-as-gathers",
      .roots = "GridSample",
      .identity = "Each sample is a weighted sum of the pixels around it, which are gathered by computed indices.",
      .fires = {"(float[N,3,H,5] x, float[N,2,3,2] grid) => (y) { y = GridSample(x, grid) }",
                R"((float[2,2,4,5] x, float[2,4,5,2] Grid) => (y) {
                   y = GridSample<mode="cubic", padding_mode="reflection">(x, Grid) })",
                R"((float[2,2,4,5] x, float[2,4,5,2] Grid) => (y) {
                   y = GridSample<mode="cubic", padding_mode="border", align_corners=1>(x, Grid) })",
                R"((float[1,2,3,4,3] x, float[1,3,2,4,3] Grid) => (y) {
                   y = GridSample<mode="nearest", padding_mode="reflection", align_corners=1>(x, Grid) })"},
      .build = grid_sample_as_gathers<float32_pixels>,
  });
  rules.push_back({
      .name = "affine-grid-as-matmul",
      .roots = "AffineGrid",
      .identity = "The grid is theta times a constant matrix of homogeneous coordinates.",
      .fires = {"(float[2,2,3] t) => (y) <int64[4] size = {2,1,3,4}> { y = AffineGrid(t, size) }",
                "(float[2,3,4] t) => (y) <int64[5] size = {2,1,2,3,4}> { y = AffineGrid<align_corners=1>(t, size) }"},
      .declines = {"(float[1,2,3] t, int64[4] size) => (y) { y = AffineGrid(t, size) }"},
      .build = affine_grid_as_matmul,
  });
  rules.push_back({
      .name = "roi-align-as-gathers",
      .roots = "RoiAlign",
      .identity = "With a fixed sampling_ratio, the bins are a pool over bilinear samples, which are gathered.",
      .fires =
          {R"((float[2,3,6,7] x) => (y) <float[2,4] r = {1.3,0.4,9.2,7.7, -5.1,3.2,19.3,15.9}, int64[2] i = {1,0}> {
                   y = RoiAlign<output_height=2, output_width=3, sampling_ratio=2, spatial_scale=0.5>(x, r, i) })",
           R"((float[1,2,6,7] x) => (y) <float[2,4] r = {1.3,0.4,1.6,4.7, 2.1,3.2,9.3,5.9}, int64[2] i = {0,0}> {
                   y = RoiAlign<output_height=2, output_width=2, sampling_ratio=3, mode="max",
                                coordinate_transformation_mode="output_half_pixel">(x, r, i) })"},
      .declines = {"(float[1,1,4,4] x, float[1,4] r, int64[1] i) => (y) { y = RoiAlign(x, r, i) }"},
      .build = roi_align_as_gathers<float32_pixels>,
  });
  rules.push_back({
      .name = "deform-conv-as-gathers",
      .roots = "DeformConv",
      .identity = "The displaced patches are gathered bilinearly, and a 1x1 convolution applies the weights.",
      .fires =
          {"(float[2,4,5,4] x, float[6,2,2,3] W, float[2,24,3,2] Offset, float[6] B, float[2,12,3,2] Mask) => (y) { "
           "y = DeformConv<group=2, offset_group=2, strides=[2,1], pads=[1,0,0,0]>(x, W, Offset, B, Mask) }"},
      .declines = {"(float[1,1,4] x, float[1,1,2] W, float[1,2,3] o) => (y) { y = DeformConv(x, W, o) }"},
      .build = deform_conv_as_gathers<float32_pixels>,
  });
}

void adapt_sampling_rules_to_float16(Rules& rules) {
  replace_build(rules, "grid-sample-as-gathers", grid_sample_as_gathers<float16_pixels>);
  replace_build(rules, "roi-align-as-gathers", roi_align_as_gathers<float16_pixels>);
  replace_build(rules, "deform-conv-as-gathers", deform_conv_as_gathers<float16_pixels>);
}

}  // namespace onnxfit::layers
