#include "verify/chain.hpp"

#include <algorithm>
#include <chrono>
#include <future>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/progress.hpp"
#include "graph/op_traits.hpp"
#include "verify/survey.hpp"

namespace onnxfit::verification {
namespace {

std::string forced_name(const std::string& name) { return name + "#forced"; }

void apply_taps(Graph& graph, const Taps& taps) {
  const std::unordered_set<std::string_view> watched(taps.watched.begin(), taps.watched.end());
  std::vector<Value*> outputs = graph.outputs();
  for (const Node* node : graph.nodes()) {
    for (Value* value : node->outputs()) {
      if (!value) continue;
      const auto forced = taps.forced.find(value->name);
      if (!value->is_output() && (forced != taps.forced.end() || watched.contains(value->name)))
        outputs.push_back(value);
      if (forced == taps.forced.end()) continue;
      Shape shape(forced->second.dims().size());
      std::ranges::generate(shape, Dim::unknown);
      value->replace_uses_with(graph.add_input(forced_name(value->name), {forced->second.dtype(), shape}));
    }
  }
  const auto is_unwanted = [&](const Value* value) {
    return value->type.opaque.empty() && !watched.contains(value->name);
  };
  if (taps.nothing_else) std::erase_if(outputs, is_unwanted);
  graph.set_outputs(std::move(outputs));
  if (taps.nothing_else) graph.erase_dead_nodes();
}

void fix_seed(Node& node, bool by_name) {
  if (!node.bodies().empty() || !is_random(node) || node.has_attr("seed") || !node.output()) return;
  const auto seed = static_cast<int64_t>(by_name ? std::hash<std::string>()(node.output()->name) % 1'000'000 : 12345);
  node.attributes.set(node.op == "Dropout" ? Attribute("seed", seed) : Attribute("seed", static_cast<double>(seed)));
}

Value* variable_divisor(const Node& node) {
  return node.is_any("Div Mod") && node.input(1) && !node.input(1)->constant() ? node.input(1) : nullptr;
}

void infer_divisor_types(const Model& model) {
  std::unordered_map<std::string, Value*> untyped;
  for (const Node* node : model.graph->all_nodes()) {
    Value* divisor = variable_divisor(*node);
    if (divisor && divisor->dtype() == DType::undefined) untyped.emplace(divisor->name, divisor);
  }
  const std::optional<Survey> survey = untyped.empty() ? std::nullopt : Survey::of(model);
  if (!survey) return;
  for (const Node* node : survey->lifted().graph->all_nodes()) {
    const Value* divisor = variable_divisor(*node);
    if (divisor && untyped.contains(divisor->name)) untyped[divisor->name]->type.dtype = divisor->dtype();
  }
}

/// An integer division by zero would kill the process. A Gather that is out of range where the
/// divisor is zero turns that into an error.
void guard_division(Node& node) {
  Value* divisor = variable_divisor(node);
  if (!divisor || !is_integer(divisor->dtype())) return;
  Graph& graph = node.graph();
  const auto add = [&](const char* op, std::vector<Value*> inputs, DType result) {
    Node& added = graph.add_node(op, std::move(inputs), &node);
    if (added.op == "Cast") added.attributes.set({"to", result});
    added.name = graph.unique_name("division by zero");
    Value& output = added.add_output(added.name);
    output.type = {result, divisor->type.shape};
    return &output;
  };
  Value* is_zero = add("Not", {add("Cast", {divisor}, DType::boolean)}, DType::boolean);
  Value* table = &graph.add_constant(graph.unique_name("zero"), Tensor::scalar(DType::int64, 0).reshaped({1}));
  Value* zeros = add("Gather", {table, add("Cast", {is_zero}, DType::int64)}, DType::int64);
  Value* same = add("Add", {add("Cast", {divisor}, DType::int64), zeros}, DType::int64);
  node.set_input(1, add("Cast", {same}, divisor->dtype()));
}

}  // namespace

Chain::Chain(const Models& models, Taps taps, int threads, bool seed_by_name) {
  for (const Model* model : models) {
    Model opened = model->clone();
    infer_divisor_types(opened);
    for (Node* node : opened.graph->all_nodes()) {
      fix_seed(*node, seed_by_name);
      guard_division(*node);
    }
    apply_taps(*opened.graph, taps);
    sessions_.emplace_back(opened, SessionOptions{.threads = threads});
  }
  forced_ = std::move(taps.forced);
}

NamedTensors Chain::run(NamedTensors feeds) const {
  NamedTensors results = feeds;
  for (const auto& [name, tensor] : forced_) feeds[name] = feeds[forced_name(name)] = tensor;
  for (const Session& session : sessions_) {
    for (const auto& [name, tensor] : session.run(feeds)) {
      results[name] = tensor;
      if (!forced_.contains(name)) feeds[name] = tensor;
    }
  }
  return results;
}

void Chain::cancel() const {
  for (const Session& session : sessions_) session.cancel();
}

int Chain::converted_opset() const {
  int opset = 0;
  for (const Session& session : sessions_) opset = std::max(opset, session.converted_opset());
  return opset;
}

std::vector<std::exception_ptr> side_by_side(const std::vector<std::function<void()>>& jobs,
                                             const std::function<void()>& cancel, std::optional<double> seconds) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::exception_ptr> failures(jobs.size());
  std::vector<std::future<void>> running;
  for (const auto& job : jobs) running.push_back(std::async(std::launch::async, job));
  for (size_t i = 0; i < running.size(); ++i) {
    try {
      while (running[i].wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
        checkpoint();
        if (seconds && std::chrono::steady_clock::now() - start > std::chrono::duration<double>(*seconds)) cancel();
      }
    } catch (const Interrupted&) {
      cancel();
      throw;
    }
    try {
      running[i].get();
    } catch (...) {
      failures[i] = std::current_exception();
    }
  }
  return failures;
}

}  // namespace onnxfit::verification
