#include "verify/arbitrary.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/fail.hpp"
#include "ir/op_traits.hpp"

namespace onnxfit::verification {
namespace {

using Sizes = std::vector<Ints>;

bool is_empty(const Ints& dims) { return std::ranges::count(dims, 0) > 0; }

bool reduces_from_the_end(const Node& node) {
  if (node.is_any("ArgMax ArgMin")) return node.int_attr("axis") < 0;
  const Value* axes = is_reduction(node) ? node.input(1) : nullptr;
  return axes && axes->known && std::ranges::any_of(axes->known->ints(), [](int64_t axis) { return axis < 0; });
}

bool repeats_margin(const Node& node) {
  return node.op == "Pad" && (node.string_attr("mode") == "wrap" || node.string_attr("mode") == "reflect") &&
         node.input(1)->known && !node.input(3);
}

bool is_suspect(const Node& node) {
  return reduces_from_the_end(node) || repeats_margin(node) || node.is_any("Concat Loop") ||
         node.op.name().ends_with("Pool");
}

/// The tensors whose sizes tell.
std::vector<Value*> witnesses(const Node& node) {
  if (node.op == "Loop") return node.outputs();
  return node.op == "Concat" ? node.inputs() : std::vector{node.input(0)};
}

std::string_view fault_of(const Node& node, Sizes sizes) {
  if (node.op == "Loop") {
    const size_t carried = node.inputs().size() - 2;
    const bool is_idle = sizes.size() > carried && !sizes[carried].empty() && sizes[carried][0] == 0;
    return is_idle ? "gathers the outputs of a Loop that never runs" : "";
  }
  if (node.op == "Concat") {
    const int64_t axis = node.int_attr("axis");
    for (Ints& dims : sizes) {
      if (axis < std::ssize(dims) && -axis <= std::ssize(dims)) dims[normal_axis(axis, std::ssize(dims))] = 0;
    }
    return std::ranges::count(sizes, sizes[0]) < std::ssize(sizes) ? "joins empty tensors whose sizes disagree" : "";
  }
  const Ints& x = sizes[0];
  if (repeats_margin(node)) {
    const Ints pads = node.input(1)->known->ints();
    const bool reflects = node.string_attr("mode") == "reflect";
    for (size_t i = 0; i < std::min(pads.size(), (reflects ? 2 : 1) * x.size()); ++i) {
      if (pads[i] > std::max<int64_t>(x[i % x.size()] - (reflects ? 1 : 0), 0)) return "pads more than a tensor holds";
    }
    return "";
  }
  if (node.op.name().ends_with("Pool")) return is_empty({x.begin() + 1, x.end()}) ? "pools an empty image" : "";
  return is_empty(x) ? "reduces an empty tensor along a negative axis" : "";
}

/// The original, giving only the shapes of the named values. `shapes` gets those outputs' names.
FileModel giving_shapes(const ModelPair& pair, const Reference& reference, std::map<std::string, std::string>& shapes) {
  FileModel model = pair.runnable(reference);
  Graph& graph = *model.graph;
  std::vector<Value*> values = graph.inputs();
  std::ranges::copy(graph.constants(), std::back_inserter(values));
  for (const Node* node : graph.nodes()) std::ranges::copy(node->outputs(), std::back_inserter(values));
  std::vector<Value*> outputs;
  for (Value* value : values) {
    const auto wanted = value && value->type.opaque.empty() ? shapes.find(value->name) : shapes.end();
    if (wanted == shapes.end()) continue;
    wanted->second = graph.unique_name("shape");
    outputs.push_back(&graph.add_node("Shape", {value}).add_output(wanted->second));
    outputs.back()->type.dtype = DType::int64;
  }
  graph.set_outputs(std::move(outputs));
  graph.erase_dead_nodes();
  return model;
}

}  // namespace

std::string arbitrary_step(const ModelPair& pair, const Sample& sample) {
  std::vector<Node*> suspects = sample.reference->imported().graph->nodes();
  std::erase_if(suspects, [](const Node* node) { return !is_suspect(*node); });
  std::map<std::string, std::string> shapes;
  for (const Node* node : suspects) {
    for (const Value* value : witnesses(*node)) {
      if (value) shapes.emplace(value->name, "");
    }
  }
  const FileModel model = giving_shapes(pair, *sample.reference, shapes);
  if (model.graph->outputs().empty()) return "";
  NamedTensors results;
  try {
    results = pair.chain({&model}, {}, sample.threads).run(sample.feeds, {.seconds = sample.limits.seconds});
  } catch (const LimitError&) {
    throw;
  } catch (const Error&) {
    return "";
  }
  for (const Node* node : suspects) {
    Sizes sizes;
    for (const Value* value : witnesses(*node)) {
      if (value && results.contains(shapes[value->name])) sizes.push_back(results.at(shapes[value->name]).ints());
    }
    if (sizes.size() != witnesses(*node).size()) continue;
    if (const std::string_view fault = fault_of(*node, std::move(sizes)); !fault.empty()) return std::string(fault);
  }
  return "";
}

}  // namespace onnxfit::verification
