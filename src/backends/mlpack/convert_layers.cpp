#include <algorithm>
#include <limits>

#include "backends/mlpack/converters.hpp"
#include "ops/geometry.hpp"
#include "ops/strided.hpp"

namespace onnxfit::mlpack {
namespace {

/// How a window moves along one axis.
struct Sweep {
  int64_t size = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t before = 0;
  /// The padding at the end, as the node states it.
  int64_t stated_after = 0;
  int64_t count = 1;

  /// The positions that the windows cover, from the start of the padding.
  [[nodiscard]] int64_t reach() const { return ((count - 1) * stride) + kernel; }
  /// The padding that the last window needs. Negative if it stops short of the end.
  [[nodiscard]] int64_t after() const { return reach() - before - size; }
};

/// A convolution or a pool in two dimensions. One in a single dimension has a height of 1.
struct Plane {
  Ints from;
  Ints result;
  Sweep h;
  Sweep w;

  Plane(const Node& node, const NetworkBuilder& net)
      : from(net.shape(*node.input(0))), result(net.shape(*node.output())) {
    const Window window = window_of(node).value();
    const size_t rank = window.rank();
    const auto sweep = [&](size_t i) {
      return Sweep{from[2 + i],    window.kernel[i],      window.strides[i],
                   window.pads[i], window.pads[rank + i], result[2 + i]};
    };
    if (rank == 2) h = sweep(0);
    w = sweep(rank - 1);
    from = {from[0], from[1], h.size, w.size};
    result = {result[0], result[1], h.count, w.count};
  }

  /// Exactly the positions that the windows cover.
  LayerId covered(NetworkBuilder& net, const Value& x, float fill) const {
    return net.pad(net.read(x), from, {from[0], from[1], h.reach(), w.reach()}, {0, 0, h.before, w.before}, fill);
  }
};

Strings texts_of(const Ints& numbers) {
  Strings texts;
  for (const int64_t number : numbers) texts.push_back(std::to_string(number));
  return texts;
}

LayerId convert_conv(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Plane plane(node, net);
  const auto& [from, result, h, w] = plane;
  const int64_t groups = node.int_attr("group");
  // GroupedConvolution's gradient throws if the windows leave any input or padding unread.
  const bool crops = groups > 1 && (h.after() < 0 || w.after() < 0);
  const LayerId parent = crops ? plane.covered(net, x, 0) : net.read(x, layout(from));

  Ints sizes{result[1], w.kernel, h.kernel, w.stride, h.stride};
  if (groups > 1) sizes.insert(sizes.begin() + 3, groups);
  Layer layer{
      groups > 1 ? "mlpack::GroupedConvolution" : "mlpack::Convolution", {parent}, layout(result), texts_of(sizes)};
  for (const Sweep& sweep : {w, h}) {
    const int64_t after = groups > 1 ? sweep.after() : sweep.stated_after;
    layer.arguments.push_back(list_code(crops ? Ints{0, 0} : Ints{sweep.before, after}, "Pads"));
  }
  layer.weights.push_back(*node.constant_input(1));
  if (const Tensor* bias = node.constant_input(2)) {
    layer.weights.push_back(*bias);
  } else {
    layer.arguments.insert(layer.arguments.end(), {"\"none\"", "false"});
  }
  return net.add(std::move(layer));
}

/// mlpack's pools have no padding, and in ceil mode MaxPooling's backward pass misplaces gradients.
LayerId pool(NetworkBuilder& net, const Value& x, const Plane& plane, const char* type, float fill) {
  const auto& [from, result, h, w] = plane;
  const bool pads = std::max({h.before, h.after(), w.before, w.after()}) > 0;
  const LayerId parent = pads ? plane.covered(net, x, fill) : net.read(x, layout(from));
  return net.add({type, {parent}, layout(result), texts_of({w.kernel, h.kernel, w.stride, h.stride})});
}

LayerId convert_max_pool(const Node& node, NetworkBuilder& net) {
  return pool(net, *node.input(0), Plane(node, net), "mlpack::MaxPooling", std::numeric_limits<float>::lowest());
}

/// For each window, the kernel's size over the number of positions that ONNX averages.
Floats corrections(const Sweep& sweep, bool counts_padding) {
  const int64_t first = counts_padding ? -sweep.before : 0;
  const int64_t end = sweep.size + (counts_padding ? sweep.stated_after : 0);
  Floats factors;
  for (int64_t i = 0; i < sweep.count; ++i) {
    const int64_t start = (i * sweep.stride) - sweep.before;
    const int64_t counted = std::min(start + sweep.kernel, end) - std::max(start, first);
    factors.push_back(static_cast<float>(sweep.kernel) / static_cast<float>(std::max<int64_t>(counted, 1)));
  }
  return factors;
}

LayerId convert_average_pool(const Node& node, NetworkBuilder& net) {
  const Plane plane(node, net);
  const bool counts_padding = node.int_attr("count_include_pad") != 0;
  const LayerId means = pool(net, *node.input(0), plane, "mlpack::MeanPooling", 0);
  const LayerId rows = net.scale(means, plane.result, 2, corrections(plane.h, counts_padding));
  return net.scale(rows, plane.result, 3, corrections(plane.w, counts_padding));
}

/// `kind` is Sum, Mean, Max or Min.
LayerId reduce(NetworkBuilder& net, const Value& x, const Ints& axes, const std::string& kind) {
  const Ints from = net.shape(x);
  Ints kept = from;
  for (const int64_t axis : axes) kept[axis] = 1;
  if (from.size() == 4 && axes == Ints{2, 3} && (kind == "Mean" || kind == "Max")) {
    return net.add(
        {"mlpack::" + kind + "Pooling", {net.read(x, layout(from))}, layout(kept), texts_of({from[3], from[2]})});
  }
  return net.add_own("Reduce", {net.read(x)}, layout(kept), {dims_code(layout(from)), "Reduction::" + kind});
}

LayerId convert_reduce(const Node& node, NetworkBuilder& net) {
  const std::string kind = node.op.name().substr(std::string_view("Reduce").size());
  return reduce(net, *node.input(0), reduced_axes(node).value(), kind);
}

LayerId convert_global_pool(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  return reduce(net, x, iota(2, x.rank().value()), node.op == "GlobalMaxPool" ? "Max" : "Mean");
}

/// x times an [in, out] matrix, plus a bias of one number, of `out` numbers, or none.
LayerId linear(NetworkBuilder& net, const Value& x, const Tensor& matrix, const Tensor* bias) {
  const int64_t in = matrix.dims()[0];
  const int64_t out = matrix.dims()[1];
  Floats shifts = bias != nullptr ? bias->floats() : Floats{0};
  shifts.resize(out, float{shifts[0]});
  Layer layer{.arguments = texts_of({out}), .weights = {matrix, Tensor::from_floats({out}, shifts)}};
  if (const Ints from = net.shape(x); element_count(from) == in) {
    layer.type = "mlpack::Linear";
    layer.parents = {net.read(x)};
    layer.dims.assign(net.dims(layer.parents[0]).size(), 1);
  } else {
    layer.type = "mlpack::Linear3D";
    layer.parents = {net.read(x, layout(from))};
    layer.dims = layout(from);
  }
  layer.dims[0] = out;
  return net.add(std::move(layer));
}

LayerId convert_gemm(const Node& node, NetworkBuilder& net) {
  const Tensor& matrix = *node.constant_input(1);
  const Ints& dims = matrix.dims();
  const Tensor weights = node.int_attr("transB") != 0 ? rearranged(matrix, {dims[1], dims[0]}, {{1, dims[1]}}) : matrix;
  return linear(net, *node.input(0), weights, node.constant_input(2));
}

LayerId convert_matmul(const Node& node, NetworkBuilder& net) {
  const Value& a = *node.input(0);
  const Value& b = *node.input(1);
  if (const Tensor* matrix = b.constant(); matrix && matrix->rank() == 2) return linear(net, a, *matrix, nullptr);
  const auto stack = [&](const Value& value) {
    Ints dims = layout(net.shape(value));
    if (dims.size() == 1) dims.push_back(1);
    return dims;
  };
  return net.add_own("MatMul", {net.chain({net.read(a), net.read(b)})}, stack(*node.output()),
                     {dims_code(stack(a)), dims_code(stack(b))});
}

}  // namespace

void add_layer_converters(Converters& converters) {
  converters.insert(converters.end(), {{"Conv", convert_conv},
                                       {"MaxPool", convert_max_pool},
                                       {"AveragePool", convert_average_pool},
                                       {"GlobalAveragePool GlobalMaxPool", convert_global_pool},
                                       {"ReduceSum ReduceMean ReduceMax ReduceMin", convert_reduce},
                                       {"Gemm", convert_gemm},
                                       {"MatMul", convert_matmul}});
}

}  // namespace onnxfit::mlpack
