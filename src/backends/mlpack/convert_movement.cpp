#include <algorithm>

#include "backends/mlpack/code.hpp"
#include "backends/mlpack/converters.hpp"
#include "base/fail.hpp"
#include "ops/geometry.hpp"
#include "rules/layers/resizing.hpp"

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

LayerId gather(NetworkBuilder& net, LayerId x, Ints shape, int64_t axis, const Ints& positions) {
  const Strings arguments{std::to_string(shape[axis]), std::to_string(steps_of(shape)[axis]),
                          list_code(positions, "Offsets")};
  shape[axis] = std::ssize(positions);
  return net.add_own("Gather", {x}, layout(shape), arguments);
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
  net.bind(*node.output(), gather(net, net.read(x), from, axis, positions));
}

/// One axis of a Resize, as a sum of weighted Gathers. Unlike a rewrite's, its weights are not trained.
LayerId blend(NetworkBuilder& net, LayerId x, Ints shape, int64_t axis, const std::vector<layers::Blend>& blends) {
  const Ints from = shape;
  shape[axis] = std::ssize(blends);
  size_t term_count = 0;
  for (const layers::Blend& sources : blends) term_count = std::max(term_count, sources.size());
  std::vector<LayerId> terms;
  for (size_t term = 0; term < term_count; ++term) {
    Ints positions;
    Floats factors;
    for (const layers::Blend& sources : blends) {
      const layers::Source source = term < sources.size() ? sources[term] : layers::Source{sources.at(0).index, 0};
      positions.push_back(source.index);
      factors.push_back(static_cast<float>(source.weight));
    }
    terms.push_back(net.scale(gather(net, x, from, axis, positions), shape, axis, factors));
  }
  return net.sum(terms);
}

void convert_resize(const Node& node, NetworkBuilder& net) {
  const layers::Resizing resizing = layers::resizing_of(node).value();
  Ints shape = net.shape(*node.input(0));
  LayerId id = net.read(*node.input(0));
  for (const int64_t axis : resizing.changed_axes()) {
    const std::vector<layers::Blend> blends = layers::blends_of(resizing, axis).value();
    id = blend(net, id, shape, axis, blends);
    shape[axis] = std::ssize(blends);
  }
  net.bind(*node.output(), id);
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
                                       {"Resize", convert_resize},
                                       {"Pad", convert_pad}});
}

}  // namespace onnxfit::mlpack
