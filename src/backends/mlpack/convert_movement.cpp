#include "backends/mlpack/code.hpp"
#include "backends/mlpack/converters.hpp"
#include "base/fail.hpp"
#include "shapes/geometry.hpp"

namespace onnxfit::mlpack {
namespace {

int64_t axis_of(const Node& node) { return normal_axis(node.int_attr("axis"), node.input(0)->rank().value()); }

void convert_view(const Node& node, NetworkBuilder& net) { net.bind(*node.output(), net.read(*node.input(0))); }

/// Joins can be trained only along mlpack's first axis, so each part is seen as a matrix whose
/// columns span the joined axis and all after it.
void convert_concat(const Node& node, NetworkBuilder& net) {
  const Ints result = net.shape(*node.output());
  const int64_t columns = element_count(std::span(result).first(axis_of(node)));
  std::vector<LayerId> parts;
  for (const Value* part : node.inputs()) {
    parts.push_back(net.read(*part, layout({columns, element_count(net.shape(*part)) / columns})));
  }
  net.bind(*node.output(), net.add_own("Reshape", parts, layout(result)));
}

void convert_split(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Ints steps = steps_of(net.shape(x));
  const int64_t axis = axis_of(node);
  int64_t position = 0;
  for (const Value* part : node.outputs()) {
    const Ints result = net.shape(*part);
    net.bind(*part, net.strided(net.read(x), result, steps, position * steps[axis]));
    position += result[axis];
  }
}

void convert_slice(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Ints from = net.shape(x);
  Ints steps = steps_of(from);
  int64_t start = 0;
  const std::vector<SliceAxis> slices = slice_axes(node).value();
  for (const SliceAxis& slice : slices) {
    const Stride taken = resolve_slice(slice, from[slice.axis]);
    start += taken.start * steps[slice.axis];
    // The step of a single element may be large enough to overflow.
    if (taken.count > 1) steps[slice.axis] *= taken.step;
  }
  net.bind(*node.output(), net.strided(net.read(x), net.shape(*node.output()), steps, start));
}

void convert_transpose(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Ints before = steps_of(net.shape(x));
  Ints steps = permutation_of(node).value();
  for (int64_t& step : steps) step = before[step];
  net.bind(*node.output(), net.strided(net.read(x), net.shape(*node.output()), steps));
}

void convert_expand(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Ints result = net.shape(*node.output());
  Ints from = net.shape(x);
  from.insert(from.begin(), result.size() - from.size(), 1);
  Ints steps = steps_of(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) steps[axis] = 0;
  }
  net.bind(*node.output(), net.strided(net.read(x), result, steps));
}

void convert_gather(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Ints from = net.shape(x);
  const int64_t axis = axis_of(node);
  Ints positions = node.constant_input(1)->ints();
  for (int64_t& position : positions) {
    // The generated layer does not check its bounds.
    if (position < -from[axis] || position >= from[axis]) {
      fail("{} reads position {} of an axis of size {}", node.label(), position, from[axis]);
    }
    if (position < 0) position += from[axis];
  }
  net.bind(*node.output(), net.add_own("Gather", {net.read(x)}, layout(net.shape(*node.output())),
                                       {std::to_string(from[axis]), std::to_string(steps_of(from)[axis]),
                                        list_code(positions, "Offsets")}));
}

void convert_pad(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Ints from = net.shape(x);
  Ints before = pad_amounts(node).value();
  before.resize(from.size());
  const Tensor* fill = node.constant_input(2);
  net.bind(*node.output(),
           net.pad(net.read(x), from, net.shape(*node.output()), before, fill != nullptr ? fill->floats().at(0) : 0));
}

}  // namespace

void add_movement_converters(Converters& converters) {
  converters.insert(converters.end(), {{"Identity Reshape Flatten Squeeze Unsqueeze", convert_view},
                                       {"Concat", convert_concat},
                                       {"Split", convert_split},
                                       {"Slice", convert_slice},
                                       {"Transpose", convert_transpose},
                                       {"Expand", convert_expand},
                                       {"Gather", convert_gather},
                                       {"Pad", convert_pad}});
}

}  // namespace onnxfit::mlpack
