#include "backends/mlpack/network_builder.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "target/target.hpp"

namespace onnxfit::mlpack {
namespace {

constexpr LayerId source_layer = 0;

/// Float32, not empty, and static but for the batch. The profile asks this of all that nodes touch.
bool fits_a_column(const Value& value) {
  if (value.dtype() != DType::float32 || !value.type.shape) return false;
  const Shape& shape = *value.type.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is_static() ? shape[axis].value() == 0 : axis > 0) return false;
  }
  return true;
}

/// A stage of a model with one sample may have inputs that merely look like a batch, and mix along it.
bool keeps_samples_apart(const Graph& graph) {
  const Target target = Target::load("mlpack");
  return std::ranges::all_of(graph.nodes(),
                             [&](const Node* node) { return target.check(*node, target.max_opset()).legal(); });
}

std::vector<const Value*> column_inputs(const Graph& graph) {
  std::vector<const Value*> inputs;
  for (const Value* input : graph.inputs()) {
    if (fits_a_column(*input)) inputs.push_back(input);
  }
  return inputs;
}

int64_t shared_batch(const std::vector<const Value*>& inputs) {
  std::set<int64_t> sizes;
  for (const Value* input : inputs) {
    const Shape& shape = *input->type.shape;
    sizes.insert(!shape.empty() && shape[0].is_static() ? shape[0].value() : 1);
  }
  return sizes.size() == 1 ? *sizes.begin() : 1;
}

/// Values per ONNX axis in mlpack's order, for the first `count` of its axes.
Ints reversed(const Ints& values, size_t count) {
  Ints result(values.rbegin(), values.rend());
  result.resize(count);
  return result;
}

/// The layers that `sink` depends on, in the order in which DAGNetwork 4.7 sorts them: depth first,
/// from the last parent. It indexes weights by the order of adding and gradients by the sorted
/// order, so it trains correctly only if the two agree.
std::vector<Layer> in_sorted_order(std::vector<Layer> layers, LayerId sink) {
  std::vector<Layer> sorted;
  std::vector<std::optional<LayerId>> positions(layers.size());
  std::vector<std::pair<LayerId, bool>> pending{{sink, false}};
  while (!pending.empty()) {
    const auto [id, parents_done] = pending.back();
    pending.pop_back();
    if (positions[id]) continue;
    if (parents_done) {
      for (LayerId& parent : layers[id].parents) parent = *positions[parent];
      positions[id] = sorted.size();
      sorted.push_back(std::move(layers[id]));
    } else {
      pending.emplace_back(id, true);
      for (const LayerId parent : layers[id].parents) pending.emplace_back(parent, false);
    }
  }
  return sorted;
}

}  // namespace

Ints layout(const Ints& shape) {
  if (shape.empty()) return {1};
  return reversed(shape, shape.size() - (shape.size() > 1 && shape[0] == 1 ? 1 : 0));
}

std::string output_fault(const Graph& graph, const Value& output) {
  if (!fits_a_column(output)) return "is empty, or has a dynamic size after its batch axis";
  if (!output.constant()) return "";
  const std::vector<const Value*> inputs = column_inputs(graph);
  if (inputs.empty()) return "is a constant, and a network needs a float32 input to hang it on";
  return shared_batch(inputs) > 1 ? "is a constant, which a network can give only once for each sample" : "";
}

NetworkBuilder::NetworkBuilder(const Graph& graph) {
  const std::vector<const Value*> inputs = column_inputs(graph);
  if (inputs.empty()) fail("an mlpack network needs a float32 input with static sizes after its batch axis");
  if (const int64_t size = shared_batch(inputs); size > 1 && keeps_samples_apart(graph)) batch_ = size;
  for (const Value* input : inputs) network_.inputs.push_back({input->name, shape(*input)});
  if (inputs.size() == 1) {
    bind(*inputs[0], add({.type = "mlpack::Identity", .dims = layout(shape(*inputs[0]))}));
  } else {
    split_inputs(inputs);
  }
}

void NetworkBuilder::split_inputs(const std::vector<const Value*>& inputs) {
  add({.type = "mlpack::Identity"});
  int64_t rows = 0;
  for (const Value* input : inputs) {
    const Ints part = shape(*input);
    set_source(input->name);
    bind(*input, strided(source_layer, part, {row_major(part).strides, rows}));
    rows += element_count(part);
  }
  network_.layers[source_layer].dims = {rows};
}

Ints NetworkBuilder::shape(const Value& value) const {
  if (const Tensor* constant = value.constant()) return constant->dims();
  Shape sample = value.type.shape.value();
  if (!sample.empty() && (!sample[0].is_static() || sample[0] == batch_)) sample[0] = 1;
  return static_dims(sample).value();
}

LayerId NetworkBuilder::read(const Value& value) {
  if (const auto found = holders_.find(&value); found != holders_.end()) return found->second;
  // Every layer needs a parent, but this one does not read it.
  const Ints size = layout(shape(value));
  const LayerId id =
      add_own("Elementwise", {source_layer}, size,
              {"Weights(" + list_code(size) + ")", "Op::Add", "Fixed({1}, {0.0f})"}, {value.known.optional().value()});
  bind(value, id);
  return id;
}

LayerId NetworkBuilder::add(Layer layer) {
  layer.source = source_;
  // DAGNetwork refuses a second edge between two layers.
  std::set<LayerId> seen;
  for (LayerId& parent : layer.parents) {
    if (seen.insert(parent).second) continue;
    network_.layers.push_back(
        {.type = "mlpack::Identity", .parents = {parent}, .dims = dims(parent), .source = source_});
    parent = network_.layers.size() - 1;
  }
  network_.layers.push_back(std::move(layer));
  return network_.layers.size() - 1;
}

LayerId NetworkBuilder::add_own(std::string type, std::vector<LayerId> parents, const Ints& dims, Strings arguments,
                                std::vector<Tensor> weights) {
  arguments.insert(arguments.begin(), dims_code(dims));
  return add({std::move(type), std::move(parents), dims, std::move(arguments), std::move(weights)});
}

LayerId NetworkBuilder::reshape(LayerId id, const Ints& dims) {
  if (network_.layers[id].dims == dims) return id;
  const auto [entry, is_new] = reshaped_.try_emplace({id, dims});
  if (is_new) entry->second = add_own("Reshape", {id}, dims);
  return entry->second;
}

LayerId NetworkBuilder::chain(std::vector<LayerId> parts) {
  if (parts.size() == 1) return parts[0];
  int64_t rows = 0;
  for (LayerId& part : parts) {
    part = reshape(part, {element_count(dims(part))});
    rows += dims(part)[0];
  }
  return add({"mlpack::Identity", std::move(parts), {rows}});
}

LayerId NetworkBuilder::sum(std::vector<LayerId> terms) {
  if (terms.size() == 1) return terms[0];
  const Ints size = dims(terms[0]);
  for (LayerId& term : terms) term = reshape(term, size);
  return add({.type = "mlpack::Identity", .parents = std::move(terms), .dims = size, .sums = true});
}

LayerId NetworkBuilder::scale(LayerId id, const Ints& shape, int64_t axis, const Floats& factors) {
  if (factors == Floats(factors.size(), 1)) return id;
  Ints along(shape.size() - axis, 1);
  along.back() = shape[axis];
  return add_own("Elementwise", {id}, layout(shape),
                 {fmt::format("Input({})", list_code(layout(shape))), "Op::Mul",
                  fmt::format("Fixed({}, {})", list_code(along), numbers_code(factors))});
}

LayerId NetworkBuilder::strided(LayerId id, const Ints& result, const Strides& from) {
  const Ints size = layout(result);
  return add_own("Strided", {id}, size,
                 {list_code(reversed(from.strides, size.size()), "Offsets"), std::to_string(from.offset)});
}

LayerId NetworkBuilder::pad(LayerId id, const Ints& from, const Ints& result, const Ints& before, float fill) {
  const bool skips_batch = from.size() > 1 && from[0] == 1 && result[0] == 1 && before[0] == 0;
  const size_t rank = from.size() - (skips_batch ? 1 : 0);
  return add_own("Pad", {id}, reversed(result, rank),
                 {dims_code(reversed(from, rank)), list_code(reversed(before, rank), "Offsets"), number_code(fill)});
}

Network NetworkBuilder::finish(const Graph& graph) && {
  set_source({});
  std::vector<LayerId> parts;
  for (const Value* output : graph.outputs()) {
    // `fit` has refused these already, or given them to the host.
    if (const std::string fault = output_fault(graph, *output); !fault.empty()) {
      fail("the output {} {}", in_quotes(output->name), fault);
    }
    network_.outputs.push_back({output->name, shape(*output)});
    parts.push_back(read(*output));
  }
  const LayerId sink = chain(parts);
  network_.layers = in_sorted_order(std::move(network_.layers), sink);
  return std::move(network_);
}

}  // namespace onnxfit::mlpack
