// Resize as other operators.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/symbols.hpp"
#include "rules/layers/resizing.hpp"
#include "rules/layers/sliding.hpp"

namespace onnxfit::layers {
namespace {

using Blends = std::vector<Blend>;

Resizing known_resizing(const Node& n) { return require(resizing_of(n), "the scales must be known"); }

/// The n-th source of every position, times its weight. Shorter blends add nothing.
Expr gather_term(Expr x, int64_t axis, const Blends& blends, size_t nth) {
  Ints indices;
  std::vector<double> weights;
  for (const Blend& blend : blends) {
    indices.push_back(blend.empty() ? 0 : blend[std::min(nth, blend.size() - 1)].index);
    weights.push_back(nth < blend.size() ? blend[nth].weight : 0);
  }
  const Expr picked = gather(x, axis, indices);
  if (std::ranges::all_of(weights, [](double weight) { return weight == 1; })) return picked;
  require_float(x);
  return picked * along_axis(x.builder().constant(x.dtype(), {std::ssize(weights)}, weights), axis, x.rank());
}

Expr blend_by_gathers(Expr x, int64_t axis, const Blends& blends) {
  size_t most = 1;
  for (const Blend& blend : blends) most = std::max(most, blend.size());
  require(most <= most_copies, "too many elements blend into one");
  Exprs terms;
  for (size_t nth = 0; nth < most; ++nth) terms.push_back(gather_term(x, axis, blends, nth));
  return combine("Add", terms);
}

Expr blend_by_matmul(Expr x, int64_t axis, const Blends& blends) {
  require_float(x);
  const int64_t count = std::ssize(blends);
  const Expr matrix = table(x.builder(), x.dtype(), {x.size(axis), count}, [blends, count](int64_t i) {
    const Blend& blend = blends[i % count];
    const auto source = std::ranges::find(blend, i / count, &Source::index);
    return source == blend.end() ? 0 : source->weight;
  });
  return move_axis(matmul(move_axis(x, axis, -1), matrix), -1, axis);
}

Expr resize_each_axis(const Node& n, Builder& b, Expr (*blend_axis)(Expr, int64_t, const Blends&)) {
  const Resizing resizing = known_resizing(n);
  Expr y = b.input(0);
  // The last axis first: picking along it is the slowest, so it is done before the others grow.
  const Ints axes = resizing.changed_axes();
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const Blends blends = require(blends_of(resizing, *axis), "the resized axes must be static");
    y = blend_axis(y, *axis, blends);
    if (resizing.extrapolation == 0 || std::ranges::none_of(blends, &Blend::empty)) continue;
    require(std::isfinite(resizing.extrapolation), "extrapolation_value must be finite");
    const Expr outside = table(b, y.dtype(), {std::ssize(blends)}, [blends, value = resizing.extrapolation](int64_t i) {
      return blends[i].empty() ? value : 0;
    });
    y = y + along_axis(outside, *axis, y.rank());
  }
  return y;
}

Ints whole_factors(const Resizing& resizing) {
  Ints factors;
  for (const ResizeAxis& axis : resizing.axes)
    factors.push_back(require(axis.factor(), "the scales must be whole numbers"));
  require(element_count(factors) <= most_copies, "the scales are too large");
  return factors;
}

bool samples_like(const Resizing& resizing, const std::string& coordinates) {
  Resizing plain = resizing;
  plain.coordinates = coordinates;
  plain.rounding = "floor";
  plain.antialias = plain.exclude_outside = false;
  return resizing.coordinates != "tf_crop_and_resize" && equivalent(resizing, plain);
}

/// How often a Resize repeats each element along each axis, or declines.
Ints repeats_of(const Resizing& resizing) {
  require(resizing.mode == "nearest", "the mode must be nearest");
  Ints factors = whole_factors(resizing);
  require(samples_like(resizing, "asymmetric"), "it must repeat each element");
  return factors;
}

Outcome resize_nearest_as_concat(const Node& n, Builder& b) {
  const Ints repeats = repeats_of(known_resizing(n));
  Expr y = b.input(0);
  for (int64_t axis = y.rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = y.shape();
    const Expr rows = reshape(y, {product(shape, 0, axis + 1), product(shape, axis + 1, y.rank())});
    shape[axis] = shape[axis] * repeats[axis];
    y = reshape(concat(Exprs(repeats[axis], rows), 1), shape);
  }
  return y;
}

Outcome resize_nearest_as_depth_to_space(const Node& n, Builder& b) {
  const Ints repeats = repeats_of(known_resizing(n));
  const int64_t block = repeats.back();
  if (repeats != Ints{1, 1, block, block}) return decline("height and width must grow alike");
  return unary("DepthToSpace", concat(Exprs(block * block, b.input(0)), 1), {{"blocksize", block}});
}

/// What one input element adds to the outputs near it. The first is `lead` before its own block.
struct Footprint {
  std::vector<double> weights;
  int64_t lead = 0;
};

Footprint tent(int64_t factor, bool centred) {
  const auto width = static_cast<double>(factor);
  const double peak = centred ? (width - 1) / 2 : 0;
  Footprint footprint{{}, static_cast<int64_t>(std::ceil(width - peak)) - 1};
  for (int64_t offset = -footprint.lead; static_cast<double>(offset) < peak + width; ++offset) {
    footprint.weights.push_back(1 - (std::abs(static_cast<double>(offset) - peak) / width));
  }
  return footprint;
}

Outcome resize_as_conv_transpose(const Node& n, Builder& b) {
  const Resizing resizing = known_resizing(n);
  Expr x = b.input(0);
  require_float(x);
  const bool linear = resizing.mode == "linear";
  const Ints factors = linear ? whole_factors(resizing) : repeats_of(resizing);
  require(x.rank() > 2 && factors[0] == 1 && factors[1] == 1, "only the spatial axes may grow");
  const bool centred = linear && samples_like(resizing, "half_pixel");
  require(centred || samples_like(resizing, "asymmetric"), "the coordinates must be half_pixel or asymmetric");
  const int64_t channels = x.size(1);
  Window window = plain_window(Ints(factors.begin() + 2, factors.end()));
  window.strides = window.kernel;
  Expr w = b.fill(x.dtype(), joined({channels, 1}, Shape(window.rank(), 1)), 1);
  for (size_t i = 0; i < window.rank(); ++i) {
    const int64_t axis = static_cast<int64_t>(i) + 2;
    const int64_t factor = factors[axis];
    Footprint footprint{std::vector<double>(factor, 1.0)};
    if (linear && factor > 1) {
      // Beyond the border the edge repeats.
      x = concat({slice(x, axis, 0, 1), x, slice(x, axis, -1, std::numeric_limits<int64_t>::max())}, axis);
      footprint = tent(factor, centred);
      window.kernel[i] = std::ssize(footprint.weights);
      window.pads[i] = factor + footprint.lead;
      window.pads[i + window.rank()] = window.kernel[i] - footprint.lead;
    }
    w = w * along_axis(b.constant(x.dtype(), {window.kernel[i]}, footprint.weights), axis, x.rank());
  }
  // ConvTranspose needs an image, so an axis that may be empty gains zeros, enough to outlast the pads.
  Ints zeros(2 * window.rank(), 0);
  Ints crops = zeros;
  for (size_t i = 0; i < window.rank(); ++i) {
    if (provably_positive(b.input(0).shape()[i + 2])) continue;
    zeros[i + window.rank()] = window.pads[i] > 0 ? 3 : 1;
    crops[i + window.rank()] = -zeros[i + window.rank()] * window.strides[i];
  }
  Attributes attributes = window_attributes(window);
  attributes.set({"group", channels});
  return pad_spatial(b.op("ConvTranspose", {pad_spatial(x, zeros), w}, std::move(attributes)), crops);
}

}  // namespace

void add_resize_rules(Rules& rules) {
  constexpr std::string_view doubling =
      R"((float[N,2,H,3] x) => (y) <float[4] scales = {1,1,2,2}> { y = Resize(x, "", scales) })";
  constexpr std::string_view uneven = R"((float[2,2,3,W] x) => (y) <float[4] scales = {1,1,3,2}> {
      y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", scales) })";
  constexpr std::string_view corners = R"((float[2,2,4,5] x) => (y) <int64[4] sizes = {2,2,7,3}> {
      y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", "", sizes) })";
  const std::vector<std::string_view> any_static{
      corners,
      R"((float[N,2,6,7] x) => (y) <float[4] scales = {1,1,1.7,0.6}> {
         y = Resize<nearest_mode="round_prefer_ceil">(x, "", scales) })",
      R"((float[N,2,5,7] x) => (y) <float[4] scales = {1,1,2.5,0.8}> {
         y = Resize<mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1>(x, "", scales) })",
      R"((float[2,2,9,8] x) => (y) <int64[4] sizes = {2,2,4,3}> {
         y = Resize<mode="linear", antialias=1>(x, "", "", sizes) })",
      R"((float[1,2,4,4] x) => (y) <float[8] roi = {0,0,0.3,-0.2,1,1,1.2,0.9}, int64[4] sizes = {1,2,3,5}> {
         y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=2.5>(
             x, roi, "", sizes) })"};
  rules.push_back({
      .name = "resize-as-gathers",
      .roots = "Resize",
      .identity = "Along each static axis, a Resize is a weighted sum of Gathers; nearest is one Gather.",
      .fires = any_static,
      .declines = {doubling},
      .build = [](const Node& n, Builder& b) -> Outcome { return resize_each_axis(n, b, blend_by_gathers); },
  });
  rules.push_back({
      .name = "resize-as-matmul",
      .roots = "Resize",
      .identity = "Along each static axis, a Resize is a product with a constant matrix.",
      .fires = any_static,
      .declines = {doubling},
      .build = [](const Node& n, Builder& b) -> Outcome { return resize_each_axis(n, b, blend_by_matmul); },
  });
  rules.push_back({
      .name = "resize-nearest-as-concat",
      .roots = "Resize",
      .accuracy = Accuracy::exact,
      .identity = "A nearest Resize by whole factors repeats each row with Concat.",
      .fires = {doubling, uneven},
      .declines = {corners, R"((float[1,1,3,3] x) => (y) <float[4] scales = {1,1,2,2}> {
                   y = Resize<nearest_mode="floor">(x, "", scales) })"},
      .build = resize_nearest_as_concat,
  });
  rules.push_back({
      .name = "resize-nearest-as-depth-to-space",
      .roots = "Resize",
      .accuracy = Accuracy::exact,
      .identity = "A nearest Resize by s is the DepthToSpace of s * s copies of the image.",
      .fires = {doubling},
      .declines = {uneven},
      .build = resize_nearest_as_depth_to_space,
  });
  rules.push_back({
      .name = "resize-as-conv-transpose",
      .roots = "Resize",
      .identity = "A nearest or linear Resize by whole factors is a depthwise ConvTranspose with a box or a tent.",
      .fires =
          {doubling, uneven,
           R"((float[N,2,H,3] x) => (y) <float[4] scales = {1,1,2,3}> { y = Resize<mode="linear">(x, "", scales) })",
           R"((float[2,2,3,3] x) => (y) <float[4] scales = {1,1,1,4}> {
                   y = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(x, "", scales) })"},
      .declines = {corners},
      .build = resize_as_conv_transpose,
  });
}

}  // namespace onnxfit::layers
