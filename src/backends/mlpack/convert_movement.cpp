#include <algorithm>

#include "backends/mlpack/converters.hpp"
#include "base/fail.hpp"
#include "ops/geometry.hpp"
#include "ops/strided.hpp"
#include "rules/layers/resizing.hpp"

namespace onnxfit::mlpack {
namespace {

int64_t axis_of(const Node& node) { return normal_axis(node.int_attr("axis"), node.input(0)->rank().value()); }

LayerId convert_view(const Node& node, NetworkBuilder& net) { return net.read(*node.input(0)); }

/// Joins can be trained only along mlpack's first axis, so each part is seen as a matrix whose
/// columns span the joined axis and all after it.
LayerId convert_concat(const Node& node, NetworkBuilder& net) {
  const Ints result = net.shape(*node.output());
  const int64_t columns = element_count(std::span(result).first(axis_of(node)));
  std::vector<LayerId> parts;
  for (const Value* part : node.inputs()) {
    parts.push_back(net.read(*part, layout({columns, element_count(net.shape(*part)) / columns})));
  }
  return net.add_own("Reshape", parts, layout(result));
}

LayerId convert_split(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const int64_t axis = axis_of(node);
  Strides from = row_major(net.shape(x));
  for (const Value* part : node.outputs()) {
    const Ints result = net.shape(*part);
    net.bind(*part, net.strided(net.read(x), result, from));
    from.offset += result[axis] * from.strides[axis];
  }
  return net.read(*node.output());
}

LayerId convert_slice(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  return net.strided(net.read(x), net.shape(*node.output()), sliced_layout(net.shape(x), slice_axes(node).value()));
}

LayerId convert_transpose(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Strides from = permuted_layout(net.shape(x), permutation_of(node).value());
  return net.strided(net.read(x), net.shape(*node.output()), from);
}

LayerId convert_expand(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Ints result = net.shape(*node.output());
  return net.strided(net.read(x), result, broadcast_layout(net.shape(x), result));
}

LayerId gather(NetworkBuilder& net, LayerId x, Ints shape, int64_t axis, const Ints& positions) {
  const Strings arguments{std::to_string(shape[axis]), std::to_string(row_major(shape).strides[axis]),
                          list_code(positions, "Offsets")};
  shape[axis] = std::ssize(positions);
  return net.add_own("Gather", {x}, layout(shape), arguments);
}

LayerId convert_gather(const Node& node, NetworkBuilder& net) {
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
  return gather(net, net.read(x), from, axis, positions);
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

LayerId convert_resize(const Node& node, NetworkBuilder& net) {
  const layers::Resizing resizing = layers::resizing_of(node).value();
  Ints shape = net.shape(*node.input(0));
  LayerId id = net.read(*node.input(0));
  for (const int64_t axis : resizing.changed_axes()) {
    const std::vector<layers::Blend> blends = layers::blends_of(resizing, axis).value();
    id = blend(net, id, shape, axis, blends);
    shape[axis] = std::ssize(blends);
  }
  return id;
}

LayerId convert_pad(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Ints from = net.shape(x);
  Ints before = pad_amounts(node).value();
  before.resize(from.size());
  const Tensor* fill = node.constant_input(2);
  return net.pad(net.read(x), from, net.shape(*node.output()), before, fill != nullptr ? fill->floats().at(0) : 0);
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
