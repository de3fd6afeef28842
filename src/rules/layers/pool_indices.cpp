// MaxPool's indices, which count through the whole flattened input, and MaxUnpool, which reads them.
#include <algorithm>
#include <limits>

#include "rules/layers/sliding.hpp"

namespace onnxfit::layers {
namespace {

/// Each element's index within its image, as [1, 1, ...].
Expr image_indices(Builder& b, const Shape& image, bool column_major) {
  const Expr flat = positions(b, DType::int64, product(image));
  if (!column_major) return reshape(flat, joined({1, 1}, image));
  Ints perm = iota(0, std::ssize(image));
  std::ranges::reverse(perm);
  return unsqueeze(transpose(reshape(flat, Shape(image.rbegin(), image.rend())), perm), {0, 1});
}

Outcome max_pool_indices_by_comparison(const Node& n, Builder& b) {
  if (!n.is_output_used(1)) return decline("the indices are unused");
  require(n.int_attr("ceil_mode") == 0, "ceil_mode must be off");
  const Expr x = b.input(0);
  require_float(x);
  const Window window = explicit_window(n);
  require_windows(x, window);
  const Shape image = trailing(x.shape(), 2);
  const Exprs values = taps(pad_spatial(x, window.pads, -std::numeric_limits<double>::infinity()), window);
  const Exprs places =
      taps(pad_spatial(image_indices(b, image, n.int_attr("storage_order") != 0), window.pads), window);
  Expr best = values[0];
  Expr place = expand(places[0], best.shape());
  for (size_t i = 1; i < values.size(); ++i) {
    // The first of equal values wins.
    place = where(binary("Greater", values[i], best), places[i], place);
    best = binary("Max", best, values[i]);
  }
  const Expr starts = positions(b, DType::int64, x.dim(0) * x.dim(1)) * size_as(b, DType::int64, product(image));
  return Exprs{best, place + reshape(starts, leading(x.shape(), 2, Shape(image.size(), 1)))};
}

Outcome max_unpool_as_scatter(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const Ints kernel = n.ints_attr("kernel_shape");
  const size_t rank = kernel.size();
  const Ints strides = n.ints_attr("strides", Ints(rank, 1));
  const Ints pads = n.ints_attr("pads", Ints(2 * rank, 0));
  require(x.shape().size() == rank + 2 && strides.size() == rank && pads.size() == 2 * rank,
          "the attributes must match the input");
  Shape shape = x.shape();
  for (size_t i = 0; i < rank; ++i)
    shape[i + 2] = (shape[i + 2] - 1) * strides[i] + (kernel[i] - pads[i] - pads[i + rank]);
  require(!b.input(2) || to_shape(b.input(2).ints()) == shape,
          "ONNX and ONNX Runtime disagree on what the indices mean under another output_shape");
  const Shape flat{product(x.shape())};
  const Expr zeros = b.fill(x.dtype(), {product(shape)}, 0);
  return reshape(b.op("ScatterElements", {zeros, reshape(b.input(1), flat), reshape(x, flat)}), shape);
}

}  // namespace

void add_pool_index_rules(Rules& rules) {
  rules.push_back({
      .name = "max-pool-indices-by-comparison",
      .roots = "MaxPool",
      .accuracy = Accuracy::exact,
      .identity = "Shifted slices are compared in turn, and the index of each new maximum is kept.",
      .fires =
          {"(float[N,2,5,6] x) => (y, i) { y, i = MaxPool<kernel_shape=[2,3], strides=[2,1], pads=[1,0,0,2]>(x) }",
           "(float[2,2,4,6] x) => (y, i) { y, i = MaxPool<kernel_shape=[2,2], strides=[2,2], storage_order=1>(x) }"},
      .declines = {"(float[1,1,4] x) => (y) { y = MaxPool<kernel_shape=[2]>(x) }"},
      .build = max_pool_indices_by_comparison,
  });
  rules.push_back({
      .name = "max-unpool-as-scatter",
      .roots = "MaxUnpool",
      .accuracy = Accuracy::exact,
      .identity = "MaxUnpool scatters its input into flat zeros.",
      .fires = {"(float[2,2,4,6] x) => (y) { m, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) "
                "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(m, i) }"},
      .declines = {"(float[1,1,2] x, int64[1,1,2] i) => (y) <int64[3] shape = {1,1,5}> { "
                   "y = MaxUnpool<kernel_shape=[2], strides=[2]>(x, i, shape) }"},
      .build = max_unpool_as_scatter,
  });
}

}  // namespace onnxfit::layers
