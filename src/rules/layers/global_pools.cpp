// Global pools, reductions and pools whose window is the whole image.
#include "ir/symbols.hpp"
#include "rules/layers/sliding.hpp"

namespace onnxfit::layers {
namespace {

bool takes_largest(const Node& n) { return n.is_any("GlobalMaxPool MaxPool ReduceMax"); }
OpId global_pool_for(const Node& n) { return takes_largest(n) ? OpId("GlobalMaxPool") : "GlobalAveragePool"; }
OpId pool_for(const Node& n) { return takes_largest(n) ? OpId("MaxPool") : "AveragePool"; }

Outcome global_pool_as_reduction(const Node& n, Builder& b) {
  return reduce(takes_largest(n) ? OpId("ReduceMax") : "ReduceMean", b.input(0), iota(2, b.input(0).rank()), true);
}

Outcome global_pool_as_pool(const Node& n, Builder& b) {
  const Ints image = require(static_dims(trailing(b.input(0).shape(), 2)), "the image's size must be static");
  require(!image.empty(), "the input must be an image");
  return unary(pool_for(n), b.input(0), window_attributes(plain_window(image)));
}

Outcome pool_as_global_pool(const Node& n, Builder& b) {
  const Window window = explicit_window(n);
  require(!n.is_output_used(1), "the indices must be unused");
  if (!all_equal(window.pads, 0) || to_shape(window.kernel) != trailing(b.input(0).shape(), 2)) {
    return decline("the window must be the whole image");
  }
  require_float(b.input(0));
  return unary(global_pool_for(n), b.input(0));
}

/// A reduction's axes. A pool takes only floats, and of its sizes only the batch may be 0.
Ints pooled_axes(const Node& n, Expr x) {
  require_float(x);
  Ints axes = Reduction(n, x.builder()).axes;
  require(!axes.empty() && product(x.shape()) != Dim(0), "something must be reduced");
  for (const int64_t axis : axes)
    require(provably_positive(x.dim(axis)), "the reduced axes must not be empty; pin the shapes");
  return axes;
}

Outcome reduction_as_global_pool(const Node& n, Builder& b) {
  Expr x = b.input(0);
  const Ints axes = pooled_axes(n, x);
  const int64_t kept = x.rank() - std::ssize(axes);
  for (int64_t i = std::ssize(axes) - 1; i >= 0; --i) x = move_axis(x, axes[i], kept + i);
  const Shape shape = x.shape();
  int64_t batch = kept > 1 ? 1 : 0;
  while (batch < kept && !provably_positive(product(shape, batch, kept))) ++batch;
  const Expr image = reshape(
      x, {product(shape, 0, batch), product(shape, batch, kept), product(shape, kept, x.rank() - 1), shape.back()});
  return reshape(unary(global_pool_for(n), image), b.output_shape());
}

Outcome reduction_as_pool(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const Ints axes = pooled_axes(n, x);
  require(axes.back() - axes.front() + 1 == std::ssize(axes), "the axes must be adjacent");
  if (axes.back() + 1 == x.rank()) return decline("a global pool covers the last axes");
  const Dim outer = product(x.shape(), 0, axes.front());
  const Dim inner = product(x.shape(), axes.back() + 1, x.rank());
  require(provably_positive(inner), "the last axes must not be empty; pin the shapes");
  const Shape planes = provably_positive(outer) ? Shape{1, outer} : Shape{outer, 1};
  const Expr image = reshape(x, joined(planes, {product(x.shape(), axes.front(), axes.back() + 1), inner}));

  return reshape(unary(pool_for(n), image, window_attributes(plain_window({image.size(2), 1}))), b.output_shape());
}

}  // namespace

void add_global_pool_rules(Rules& rules) {
  rules.push_back({
      .name = "global-pool-as-reduction",
      .roots = "GlobalAveragePool GlobalMaxPool",
      .identity = "A global pool reduces the spatial axes.",
      .fires = {"(float[N,3,H,W] x) => (y) { y = GlobalAveragePool(x) }",
                "(float[2,3,5] x) => (y) { y = GlobalMaxPool(x) }"},
      .build = global_pool_as_reduction,
  });
  rules.push_back({
      .name = "global-pool-as-pool",
      .roots = "GlobalAveragePool GlobalMaxPool",
      .identity = "A global pool is a pool whose kernel is the whole image.",
      .fires = {"(float[N,3,4,5] x) => (y) { y = GlobalAveragePool(x) }",
                "(float[2,3,5] x) => (y) { y = GlobalMaxPool(x) }"},
      .build = global_pool_as_pool,
  });
  rules.push_back({
      .name = "pool-as-global-pool",
      .roots = "AveragePool MaxPool",
      .identity = "A pool whose kernel is the whole image is a global pool.",
      .fires = {"(float[N,3,4,5] x) => (y) { y = AveragePool<kernel_shape=[4,5], strides=[2,2]>(x) }",
                "(float[2,3,5] x) => (y) { y = MaxPool<kernel_shape=[5]>(x) }"},
      .declines = {"(float[2,3,5] x) => (y) { y = MaxPool<kernel_shape=[5], pads=[1,1]>(x) }"},
      .build = pool_as_global_pool,
  });
  rules.push_back({
      .name = "reduction-as-global-pool",
      .roots = "ReduceMean ReduceMax",
      .identity = "A mean or a maximum is a 2-D global pool, once its axes are the last.",
      .fires = {"(float[N,C,4,5] x) => (y) <int64[2] axes = {2,3}> { y = ReduceMean<keepdims=0>(x, axes) }",
                "(float[2,3,4,5,2] x) => (y) <int64[2] axes = {0,-2}> { y = ReduceMax(x, axes) }",
                "(float[2,3] x) => (y) { y = ReduceMean(x) }"},
      .declines = {"(float[2,T] x) => (y) { y = ReduceMax(x) }", "(int32[2,3] x) => (y) { y = ReduceMax(x) }"},
      .build = reduction_as_global_pool,
  });
  rules.push_back({
      .name = "reduction-as-pool",
      .roots = "ReduceMean ReduceMax",
      .identity = "A mean or a maximum over adjacent inner axes is a pool over the full height of an image.",
      .fires = {"(float[N,3,4,5] x) => (y) <int64[2] axes = {1,2}> { y = ReduceMean<keepdims=0>(x, axes) }",
                "(float[4,3] x) => (y) <int64[1] axes = {0}> { y = ReduceMax(x, axes) }"},
      .declines = {"(float[2,3,4,5] x) => (y) <int64[2] axes = {0,2}> { y = ReduceMax(x, axes) }"},
      .build = reduction_as_pool,
  });
}

}  // namespace onnxfit::layers
