#include "verify/sample_runner.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/tolerate.hpp"
#include "ops/valid_sizes.hpp"

namespace onnxfit::verification {
namespace {

/// The original, giving only the shapes of the named values. `shapes` gets those outputs' names.
FileModel giving_shapes(const ModelPair& pair, const Reference& reference, std::map<std::string, std::string>& shapes) {
  FileModel model = pair.runnable(reference);
  Graph& graph = *model.graph;
  std::vector<Value*> values = graph.inputs();
  std::ranges::copy(graph.constants(), std::back_inserter(values));
  for (const Node* node : graph.nodes()) std::ranges::copy(node->outputs(), std::back_inserter(values));
  graph.set_outputs({});
  for (Value* value : values) {
    const auto wanted = value && value->type.opaque.empty() ? shapes.find(value->name) : shapes.end();
    if (wanted != shapes.end()) wanted->second = add_summary(*value, Summary::shape);
  }
  graph.erase_dead_nodes();
  return model;
}

}  // namespace

std::string arbitrary_step(const ModelPair& pair, const Sample& sample) {
  std::vector<Node*> suspects = sample.reference->imported().graph->nodes();
  std::erase_if(suspects, [](const Node* node) { return deciding_tensors(*node).empty(); });
  std::map<std::string, std::string> shapes;
  for (const Node* node : suspects) {
    for (const Value* value : deciding_tensors(*node)) {
      if (value) shapes.emplace(value->name, "");
    }
  }
  const FileModel model = giving_shapes(pair, *sample.reference, shapes);
  if (model.graph->outputs().empty()) return "";
  const auto run = [&] {
    return pair.chain({&model}, {}, sample.threads).run(sample.feeds, {.seconds = sample.limits.seconds});
  };
  const NamedTensors results = unless_error(run).value_or(NamedTensors());
  for (const Node* node : suspects) {
    std::vector<Ints> sizes;
    for (const Value* value : deciding_tensors(*node)) {
      if (value && results.contains(shapes[value->name])) sizes.push_back(results.at(shapes[value->name]).ints());
    }
    if (sizes.size() != deciding_tensors(*node).size()) continue;
    if (const std::string_view fault = arbitrary_result(*node, std::move(sizes)); !fault.empty())
      return std::string(fault);
  }
  return "";
}

}  // namespace onnxfit::verification
