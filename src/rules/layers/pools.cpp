// Pools with a sliding window.
#include <algorithm>
#include <limits>

#include "ops/geometry.hpp"
#include "rules/layers/sliding.hpp"

namespace onnxfit::layers {
namespace {

/// A pool with ceil_mode resolved into more padding at the ends.
struct Pool {
  Window window;
  /// The part of the padding that an average counts.
  Ints counted;
};

int64_t ceil_padding(const Window& window, size_t axis, const Dim& input, const Dim& output) {
  const int64_t end = window.pads[axis + window.rank()];
  if (input.is_static() && output.is_static()) {
    const int64_t reach = ((output.value() - 1) * window.strides[axis]) + window.extent(axis);
    return std::max<int64_t>(reach - window.pads[axis] - input.value() - end, 0);
  }
  // ceil(a / s) = floor((a + s - 1) / s), but a window that would start in the padding is dropped.
  require(end + window.strides[axis] <= window.extent(axis), "the image's size must be static");
  return window.strides[axis] - 1;
}

/// A dynamic image may still be smaller than the window.
Pool any_pool_of(const Node& n, Builder& b) {
  require(!n.is_output_used(1), "the indices must be unused");
  Pool pool{explicit_window(n), {}};
  Window& window = pool.window;
  const bool counts_pads = n.int_attr("count_include_pad", 0) != 0;
  const bool rounds_up = n.int_attr("ceil_mode", 0) != 0;
  const bool counts_overhang = n.has_attr(divides_by_kernel);
  require(!counts_overhang || !rounds_up || !may_overhang(n),
          "ONNX Runtime and PyTorch disagree on count_include_pad with ceil_mode before opset 19");
  require(!counts_pads || counts_overhang || !has_misread_pads(n),
          "versions of ONNX Runtime disagree on count_include_pad with these pads");
  pool.counted = counts_pads ? window.pads : Ints(window.pads.size(), 0);
  for (size_t i = 0; i < window.rank(); ++i) {
    const Dim size = b.input(0).shape()[i + 2];
    if (!rounds_up && !size.is_static()) continue;
    const size_t end = i + window.rank();
    window.pads[end] += ceil_padding(window, i, size, b.output_shape()[i + 2]);
    if (counts_overhang) pool.counted[end] = window.pads[end];
    const Dim room = size + (window.pads[i] + window.pads[end] - window.extent(i));
    require(!room.is_static() || b.output_shape()[i + 2] == floor_div(room, window.strides[i]) + 1,
            "the last window must not start in the padding");
  }
  return pool;
}

Pool pool_of(const Node& n, Builder& b) {
  Pool pool = any_pool_of(n, b);
  require_windows(b.input(0), pool.window);
  return pool;
}

/// For rules that give a pool the same windows, so that it clips or drops them alike.
Pool pool_with_same_windows(const Node& n, Builder& b) {
  const bool clips_otherwise = n.int_attr("ceil_mode") != 0 || n.has_attr(divides_by_kernel);
  return clips_otherwise ? pool_of(n, b) : any_pool_of(n, b);
}

bool pads_within_kernel(const Window& window) {
  for (size_t i = 0; i < window.pads.size(); ++i) {
    if (window.pads[i] >= window.kernel[i % window.rank()]) return false;
  }
  return true;
}

/// The same pool over `window`, in the form that the most runtimes take.
Expr plain_pool(const Node& n, Expr x, const Window& window) {
  require(pads_within_kernel(window), "the padding must be smaller than the kernel");
  return unary(n.op, x, window_attributes(window));
}

Expr pad_below_all(Expr x, const Ints& pads) {
  return pad_spatial(x, pads, is_float(x.dtype()) ? -std::numeric_limits<double>::infinity() : lowest_value(x.dtype()));
}

/// How many elements each window along one axis averages, if `counted` of the padding counts.
Ints axis_counts(const Window& window, const Ints& counted, size_t axis, int64_t size) {
  const size_t end = axis + window.rank();
  const int64_t step = window.dilations[axis];
  Ints counts;
  for (int64_t start = -window.pads[axis]; start + window.extent(axis) <= size + window.pads[end];
       start += window.strides[axis]) {
    const int64_t before = std::max<int64_t>(-counted[axis] - start, 0);
    const int64_t after = std::max<int64_t>(start + window.extent(axis) - size - counted[end], 0);
    counts.push_back(window.kernel[axis] - ((before + step - 1) / step) - ((after + step - 1) / step));
    require(counts.back() > 0, "no window may lie in the padding alone");
  }
  return counts;
}

/// The same as a tensor of `outputs` floats, for an axis of any size.
Expr counts_of(Builder& b, const Window& window, const Ints& counted, size_t axis, const Dim& size,
               const Dim& outputs) {
  if (size.is_static()) {
    require(size.value() <= most_table_elements, "the image is too large");
    const Ints counts = axis_counts(window, counted, axis, size.value());
    return b.constant(Tensor::from_ints(DType::float64, {std::ssize(counts)}, counts));
  }
  require(window.dilations[axis] == 1 && pads_within_kernel(window), "the image's size must be static");
  const Expr starts = positions(b, DType::float32, outputs) * window.strides[axis] - window.pads[axis];
  const Expr limit = size_as(b, DType::float32, size) + counted[axis + window.rank()];
  const Expr ends = binary("Min", starts + window.kernel[axis], limit);
  return ends - binary("Max", starts, -counted[axis]);
}

/// Turns averages of `x` that count the padding `had` into those that count `wanted`.
Expr recount(Expr averages, Expr x, const Window& window, const Ints& had, const Ints& wanted) {
  if (had == wanted) return averages;
  Expr factors;
  for (size_t i = 0; i < window.rank(); ++i) {
    const int64_t axis = static_cast<int64_t>(i) + 2;
    const Expr old_counts = counts_of(x.builder(), window, had, i, x.dim(axis), averages.dim(axis));
    const Expr ratios = old_counts / counts_of(x.builder(), window, wanted, i, x.dim(axis), averages.dim(axis));
    const Expr factor = along_axis(cast(ratios, x.dtype()), axis, x.rank());
    factors = factors ? factors * factor : factor;
  }
  return averages * factors;
}

Outcome pool_ceil_mode_as_pads(const Node& n, Builder& b) {
  if (n.int_attr("ceil_mode") == 0) return decline("ceil_mode is off");
  Pool pool = pool_of(n, b);
  for (size_t i = 0; i < pool.counted.size(); ++i) pool.window.pads[i] -= pool.counted[i];
  return plain_pool(n, pad_spatial(b.input(0), pool.counted), pool.window);
}

Outcome pool_pads_as_pad(const Node& n, Builder& b) {
  const auto [window, counted] = pool_of(n, b);
  if (all_equal(window.pads, 0)) return decline("there is no padding");
  const Expr x = b.input(0);
  if (n.op == "MaxPool") return plain_pool(n, pad_below_all(x, window.pads), unpadded(window));
  return recount(plain_pool(n, pad_spatial(x, window.pads), unpadded(window)), x, window, window.pads, counted);
}

Outcome average_pool_other_count(const Node& n, Builder& b) {
  const bool counts_nothing = n.int_attr("count_include_pad") != 0 && all_equal(explicit_window(n).pads, 0);
  const auto [window, counted] = counts_nothing ? pool_with_same_windows(n, b) : pool_of(n, b);
  const Expr x = b.input(0);
  if (n.int_attr("count_include_pad") != 0) {
    return recount(plain_pool(n, x, window), x, window, Ints(counted.size(), 0), counted);
  }
  // ONNX Runtime 1.24 miscounts padding that differs between the sides.
  require(pads_within_kernel(window) && all_equal(window.pads, window.pads.front()),
          "the padding must be the same on all sides, and smaller than the kernel");
  Attributes attributes = window_attributes(window);
  attributes.set({"count_include_pad", 1});
  return recount(unary(n.op, x, std::move(attributes)), x, window, window.pads, counted);
}

Outcome average_pool_as_conv(const Node& n, Builder& b) {
  const auto [window, counted] = pool_of(n, b);
  const Expr x = b.input(0);
  Ints dims = window.kernel;
  dims.insert(dims.begin(), {x.size(1), 1});
  const double share = 1.0 / static_cast<double>(element_count(window.kernel));
  const Expr w = table(b, x.dtype(), dims, [share](int64_t) { return share; });
  return recount(convolve(x, w, {}, window, x.size(1)), x, window, window.pads, counted);
}

/// Lengthens an axis that lacks less than a stride of its first window, which a pool clips.
Expr complete_first_window(Expr x, const Window& window, size_t axis, double filler) {
  Builder& b = x.builder();
  const int64_t position = static_cast<int64_t>(axis) + 2;
  const Expr missing = static_cast<double>(window.extent(axis)) - size_as(b, DType::float32, x.dim(position));
  const Expr amount = cast(clip(missing, 0, static_cast<double>(window.strides[axis] - 1)), DType::int64);
  Ints place(2 * x.rank(), 0);
  place[x.rank() + position] = 1;
  const Expr padded = b.op("Pad", {x, b.ints(place) * amount, scalar_like(x, filler)});
  // Inference cannot see that the other axes stay.
  Shape shape = x.shape();
  shape[position] = padded.dim(position);
  padded.value().type.shape = shape;
  return padded;
}

Outcome pool_as_slices(const Node& n, Builder& b) {
  const auto [window, counted] = any_pool_of(n, b);
  const bool largest = n.op == "MaxPool";
  // ONNX Runtime and most devices have Max for bytes only in quantized form.
  const DType type = is_float(b.input(0).dtype()) ? b.input(0).dtype() : DType::float32;
  const Expr x = cast(b.input(0), type);
  const double share = 1.0 / static_cast<double>(element_count(window.kernel));
  // Scaling first keeps a sum of half-precision numbers from overflowing.
  const double early = type == DType::float16 ? share : 1;
  Expr y = largest ? pad_below_all(x, window.pads) : pad_spatial(x * early, window.pads);
  // The padding that each sum takes in, and the padding that the average counts.
  Ints summed = window.pads;
  Ints wanted = counted;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Dim size = x.shape()[axis + 2];
    if (n.int_attr("ceil_mode") == 0 && !size.is_static() && window.strides[axis] > 1 &&
        !holds_window(window, axis, size)) {
      y = complete_first_window(y, window, axis, largest ? -std::numeric_limits<double>::infinity() : 0);
      summed[axis + window.rank()] += window.strides[axis] - 1;
      if (n.has_attr(divides_by_kernel)) wanted[axis + window.rank()] += window.strides[axis] - 1;
    }
    y = combine(largest ? OpId("Max") : "Add", axis_taps(y, window, axis));
  }
  if (largest) return cast(y, b.input(0).dtype());
  return recount(y * (share / early), x, window, summed, wanted);
}

Outcome pool_3d_as_2d(const Node& n, Builder& b) {
  const auto [window, counted] = pool_of(n, b);
  if (window.rank() != 3) return decline("the window must be 3-D");
  require(all_equal(counted, 0), "the padding must not count");
  const Expr x = b.input(0);
  const Expr planes = plain_pool(n, merge_axes(x, 1), window_axes(window, 1, 3));
  const Shape image = trailing(planes.shape(), 2);
  Window depth = window_axes(window, 0, 2);
  depth.kernel[1] = depth.strides[1] = depth.dilations[1] = 1;
  depth.pads[1] = depth.pads[3] = 0;
  const Expr y = plain_pool(n, reshape(planes, leading(x.shape(), 3, {product(image)})), depth);
  return reshape(y, leading(y.shape(), 3, image));
}

Outcome max_pool_as_chain(const Node& n, Builder& b) {
  Window rest = pool_of(n, b).window;
  if (std::ranges::max(rest.kernel) <= 3) return decline("the kernel is small");
  require(all_equal(rest.dilations, 1) && pads_within_kernel(rest), "there must be no dilation");
  require(std::ranges::max(rest.kernel) <= most_copies, "the kernel is too large to unroll");
  Expr y = b.input(0);
  while (std::ranges::max(rest.kernel) > 3) {
    Window link = plain_window(Ints(rest.rank(), 1));
    for (size_t i = 0; i < rest.rank(); ++i) {
      const int64_t reach = rest.kernel[i] - 1;
      if (reach <= 2) continue;
      link.kernel[i] = 3;
      rest.kernel[i] -= 2;
      // The link takes its share of the padding, rounded up so that what is left stays within the rest.
      for (const size_t side : {i, i + rest.rank()}) {
        link.pads[side] = ((2 * rest.pads[side]) + reach - 1) / reach;
        rest.pads[side] -= link.pads[side];
      }
    }
    y = plain_pool(n, y, link);
  }
  return plain_pool(n, y, rest);
}

/// The divisor of `kernel` and `stride` that is nearest below the kernel's square root, or 1.
int64_t block_size(int64_t kernel, int64_t stride) {
  int64_t best = 1;
  for (int64_t size = 2; size * size <= kernel; ++size) {
    if (kernel % size == 0 && stride % size == 0) best = size;
  }
  return best;
}

Outcome pool_in_two_steps(const Node& n, Builder& b) {
  Window second = pool_of(n, b).window;
  require(all_equal(second.pads, 0) && all_equal(second.dilations, 1), "there must be no padding or dilation");
  Window first = plain_window(second.kernel);
  for (size_t i = 0; i < second.rank(); ++i) {
    if (b.input(0).shape()[i + 2] == Dim(second.kernel[i])) second.strides[i] = second.kernel[i];
    first.kernel[i] = first.strides[i] = block_size(second.kernel[i], second.strides[i]);
    second.kernel[i] /= first.kernel[i];
    second.strides[i] /= first.kernel[i];
  }
  if (all_equal(first.kernel, 1)) return decline("the kernel and the stride have no common factor");
  return plain_pool(n, plain_pool(n, b.input(0), first), second);
}

Outcome lp_pool_as_average(const Node& n, Builder& b) {
  const Expr x = widened(b.input(0));
  const auto p = static_cast<double>(n.int_attr("p"));
  require(p > 0, "p must be positive");
  const Expr powers = p == 2 ? x * x : p == 1 ? unary("Abs", x) : binary("Pow", unary("Abs", x), p);
  Expr sums;
  if (n.op == "GlobalLpPool") {
    sums = reduce("ReduceSum", powers, iota(2, x.rank()), true);
  } else {
    const Window window = pool_of(n, b).window;
    sums = unary("AveragePool", pad_spatial(powers, window.pads), window_attributes(unpadded(window))) *
           static_cast<double>(element_count(window.kernel));
  }
  return cast(p == 2 ? unary("Sqrt", sums) : p == 1 ? sums : binary("Pow", sums, 1 / p), b.input(0).dtype());
}

}  // namespace

void add_pool_rules(Rules& rules) {
  constexpr std::string_view plain = "(float[1,2,5,5] x) => (y) { y = MaxPool<kernel_shape=[3,3]>(x) }";
  constexpr std::string_view with_indices =
      "(float[1,2,5,5] x) => (y, i) { y, i = MaxPool<kernel_shape=[2,2], pads=[1,1,1,1]>(x) }";
  constexpr std::string_view largest =
      "(float[N,2,H,8] x) => (y) { y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,0,1,0], ceil_mode=1>(x) }";
  constexpr std::string_view excluding =
      "(float[N,2,8,7] x) => (y) { y = AveragePool<kernel_shape=[3,2], strides=[2,3], pads=[1,0,1,1], ceil_mode=1>(x) "
      "}";
  constexpr std::string_view including =
      "(float[N,2,7,7] x) => (y) { y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[2,1,1,0], ceil_mode=1, "
      "count_include_pad=1>(x) }";
  constexpr std::string_view dilated =
      "(float[2,2,9] x) => (y) { y = AveragePool<kernel_shape=[3], dilations=[2], pads=[1,2]>(x) }";
  constexpr std::string_view dynamic_dilated =
      "(float[1,2,L] x) => (y) { y = AveragePool<kernel_shape=[3], dilations=[2], pads=[1,1]>(x) }";
  constexpr std::string_view dynamic =
      "(float[1,2,H,W] x) => (y) { y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x) }";
  rules.push_back({
      .name = "pool-ceil-mode-as-pads",
      .roots = "MaxPool AveragePool",
      .identity = "ceil_mode is more padding at the ends, which an average does not count.",
      .fires = {largest, excluding, including},
      .declines = {plain},
      .build = pool_ceil_mode_as_pads,
  });
  rules.push_back({
      .name = "pool-pads-as-pad",
      .roots = "MaxPool AveragePool",
      .identity = "A padded pool is a Pad, with -inf or 0, and an unpadded pool; averages are rescaled at the border.",
      .fires = {largest, excluding, including, dilated, dynamic},
      .declines = {plain, with_indices, dynamic_dilated},
      .build = pool_pads_as_pad,
  });
  rules.push_back({
      .name = "average-pool-other-count",
      .roots = "AveragePool",
      .identity = "Averages with and without count_include_pad differ by a constant factor at each position.",
      .fires = {including, "(float[N,2,6,5] x) => (y) { y = AveragePool<kernel_shape=[3,2], pads=[1,1,1,1]>(x) }",
                "(float[N,2,H,W] x) => (y) { y = AveragePool<kernel_shape=[2,2], count_include_pad=1>(x) }"},
      .declines = {dynamic_dilated},
      .build = average_pool_other_count,
  });
  rules.push_back({
      .name = "average-pool-as-conv",
      .roots = "AveragePool",
      .identity = "An average pool is a depthwise convolution with equal weights, rescaled at the border.",
      .fires = {excluding, including, dilated, dynamic},
      .declines = {dynamic_dilated},
      .build = average_pool_as_conv,
  });
  rules.push_back({
      .name = "pool-as-slices",
      .roots = "MaxPool AveragePool",
      .identity = "A pool is the Max, or the mean, of shifted slices, one axis after the other.",
      .fires = {largest, excluding, including, dilated,
                "(uint8[2,2,7] x) => (y) { y = MaxPool<kernel_shape=[2], dilations=[3], pads=[1,1]>(x) }"},
      .declines = {with_indices},
      .build = pool_as_slices,
  });
  rules.push_back({
      .name = "pool-3d-as-2d",
      .roots = "MaxPool AveragePool",
      .identity = "A 3-D pool is a 2-D pool of each plane, then a pool through the planes.",
      .fires = {"(float[N,2,6,5,4] x) => (y) { y = AveragePool<kernel_shape=[3,2,2], strides=[2,2,1], "
                "pads=[1,0,1,1,0,0], ceil_mode=1>(x) }",
                "(float[2,2,5,4,4] x) => (y) { y = MaxPool<kernel_shape=[2,2,3], dilations=[2,1,1]>(x) }"},
      .declines = {plain},
      .build = pool_3d_as_2d,
  });
  rules.push_back({
      .name = "max-pool-as-chain",
      .roots = "MaxPool",
      .accuracy = Accuracy::exact,
      .identity = "A large MaxPool is a chain of pools of size 3, the last of which has the stride.",
      .fires = {"(float[N,2,H,W] x) => (y) { y = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(x) }",
                "(float[2,2,13,9] x) => (y) { y = MaxPool<kernel_shape=[8,4], strides=[3,2], pads=[7,0,2,3]>(x) }"},
      .declines = {plain},
      .build = max_pool_as_chain,
  });
  rules.push_back({
      .name = "pool-in-two-steps",
      .roots = "MaxPool AveragePool",
      .identity = "Where a factor divides kernel and stride, pool blocks of that size first and then the blocks.",
      .fires = {"(float[N,2,12,21] x) => (y) { y = AveragePool<kernel_shape=[12,8], strides=[1,4]>(x) }",
                "(float[2,2,20] x) => (y) { y = MaxPool<kernel_shape=[9], strides=[3]>(x) }"},
      .declines = {plain},
      .build = pool_in_two_steps,
  });
  rules.push_back({
      .name = "lp-pool-as-average",
      .roots = "LpPool GlobalLpPool",
      .identity = "LpPool(x) = (n * mean(|x|^p))^(1/p) over windows of n elements.",
      .fires = {"(float[N,2,H,7] x) => (y) { y = LpPool<kernel_shape=[2,3], strides=[1,2], pads=[1,0,0,2]>(x) }",
                "(float[2,2,7] x) => (y) { y = LpPool<kernel_shape=[3], p=1>(x) }",
                "(float[2,2,3,4] x) => (y) { y = GlobalLpPool<p=3>(x) }"},
      .build = lp_pool_as_average,
  });
}

}  // namespace onnxfit::layers
