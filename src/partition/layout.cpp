#include "partition/layout.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "base/fail.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

Ints permutation_to(Layout layout) { return layout == Layout::nhwc ? Ints{0, 2, 3, 1} : Ints{0, 3, 1, 2}; }
Layout opposite(Layout layout) { return layout == Layout::nhwc ? Layout::onnx : Layout::nhwc; }

template <typename Size>
std::vector<Size> permuted(const std::vector<Size>& sizes, Layout to) {
  std::vector<Size> result;
  for (const int64_t axis : permutation_to(to)) result.push_back(sizes[axis]);
  return result;
}

bool transposes_to(const Node* node, Layout layout) {
  return has(node, Trait::permutation) && node->ints_attr("perm") == permutation_to(layout);
}

bool is_channels_first_map(const Value& value) {
  if (value.rank() != 4 || !is_arithmetic(value.dtype()) || transposes_to(value.producer(), Layout::nhwc)) return false;
  return std::ranges::none_of(value.uses(), [](const Use& use) { return transposes_to(use.node, Layout::onnx); });
}

Value& add_transpose(Graph& graph, const Value& named_after, Layout to, Node* position) {
  Node& node = graph.add_node("Transpose", {}, position);
  node.name = graph.unique_name(fmt::format("{}_to_{}", named_after.name, to == Layout::nhwc ? "nhwc" : "nchw"));
  node.attributes.set({"perm", permutation_to(to)});
  return node.add_output();
}

/// Makes the ports that are `Layout::nhwc` in the contract have layout `outer` in the stage.
void transpose_edges(Model& stage, const PlanStage& contract, Layout outer) {
  if (contract.place == Place::device) return;
  Graph& graph = *stage.graph;
  const Layout inner = opposite(outer);
  const auto inner_name = [&](const Value& value) {
    return graph.unique_name(value.name + (inner == Layout::nhwc ? "_nhwc" : "_nchw"));
  };
  const std::vector<Node*> nodes = graph.nodes();

  for (size_t i = 0; i < contract.inputs.size(); ++i) {
    if (contract.inputs[i].layout != Layout::nhwc) continue;
    Value& input = *graph.inputs().at(i);
    Value& inside = add_transpose(graph, input, inner, nodes.empty() ? nullptr : nodes.front());
    inside.name = inner_name(input);
    inside.type = std::exchange(input.type, type_in_layout(contract.inputs[i], outer));
    input.replace_uses_with(inside);
    inside.producer()->set_inputs({&input});
  }

  std::vector<Value*> outputs = graph.outputs();
  for (size_t i = 0; i < contract.outputs.size(); ++i) {
    if (contract.outputs[i].layout != Layout::nhwc) continue;
    Value& inside = *outputs.at(i);
    Value& output = add_transpose(graph, inside, outer, nullptr);
    output.name = std::exchange(inside.name, inner_name(inside));
    output.type = type_in_layout(contract.outputs[i], outer);
    output.producer()->set_inputs({&inside});
    outputs[i] = &output;
  }
  graph.set_outputs(std::move(outputs));
  constexpr int opset_for_transpose = 13;
  if (graph.node_count() > nodes.size() && stage.opset() == 0) stage.set_opset({}, opset_for_transpose);
}

/// In tiles, so that both sides stay in the cache.
template <size_t Width>
void transpose_matrix(const std::byte* from, std::byte* to, int64_t rows, int64_t columns) {
  constexpr int64_t tile = 16;
  for (int64_t top = 0; top < rows; top += tile) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = top; row < std::min(top + tile, rows); ++row) {
        std::memcpy(to + (((column * rows) + row) * Width), from + (((row * columns) + column) * Width), Width);
      }
    }
  }
}

auto transposer_for(DType type) {
  switch (bit_width(type)) {
    case 64:
      return &transpose_matrix<8>;
    case 32:
      return &transpose_matrix<4>;
    case 16:
      return &transpose_matrix<2>;
    default:
      return &transpose_matrix<1>;
  }
}

}  // namespace

void choose_nhwc_ports(const Partition& partition, Plan& plan) {
  std::unordered_set<const Value*> chosen;
  for (const Stage& stage : partition.stages) {
    if (stage.place != Place::device) continue;
    for (const auto* values : {&stage.inputs, &stage.outputs}) {
      for (const Value* value : *values) {
        if (is_channels_first_map(*value)) chosen.insert(value);
      }
    }
  }
  const auto mark = [&](Place place, const std::vector<Value*>& values, std::vector<Port>& ports) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!chosen.contains(values[i]) || (place == Place::host && values[i]->is_input())) continue;
      ports[i].type = type_in_layout(ports[i], Layout::nhwc);
      ports[i].layout = Layout::nhwc;
    }
  };
  for (size_t i = 0; i < plan.stages.size(); ++i) {
    const Stage& stage = partition.stages[i];
    mark(stage.place, stage.inputs, plan.stages[i].inputs);
    mark(stage.place, stage.outputs, plan.stages[i].outputs);
  }
}

void apply_layout(Model& stage, const PlanStage& contract) { transpose_edges(stage, contract, Layout::nhwc); }

void restore_layout(Model& stage, const PlanStage& contract) { transpose_edges(stage, contract, Layout::onnx); }

Type type_in_layout(const Port& port, Layout layout) {
  Type type = port.type;
  if (layout != port.layout && type.shape && type.shape->size() == 4) type.shape = permuted(*type.shape, layout);
  return type;
}

Tensor change_layout(const Tensor& tensor, Layout from, Layout to) {
  if (from == to) return tensor;
  if (tensor.rank() != 4 || !is_arithmetic(tensor.dtype())) {
    fail("only a 4-D tensor of numbers has a layout, not {}{}", dtype_name(tensor.dtype()),
         shape_text(to_shape(tensor.dims())));
  }
  const Ints& dims = tensor.dims();
  if (tensor.size() == 0) return tensor.reshaped(permuted(dims, to));
  const int64_t rows = to == Layout::nhwc ? dims[1] : dims[1] * dims[2];
  const int64_t columns = tensor.size() / dims[0] / rows;
  const Bytes source = tensor.bytes();
  std::vector<std::byte> result(source.size);
  const auto transpose = transposer_for(tensor.dtype());
  for (size_t offset = 0; offset < source.size; offset += source.size / dims[0]) {
    transpose(source.data + offset, result.data() + offset, rows, columns);
  }
  return {tensor.dtype(), permuted(dims, to), Bytes::owning(std::move(result))};
}

}  // namespace onnxfit
