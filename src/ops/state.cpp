#include "ops/state.hpp"

#include <algorithm>
#include <set>

#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// The initial states of RNN, GRU and LSTM, in the order of their final ones, which are outputs 1 and 2.
constexpr size_t first_initial_state = 5;

size_t slot_of(const Value& value) {
  const std::vector<Value*>& outputs = value.producer()->outputs();
  return static_cast<size_t>(std::ranges::find(outputs, &value) - outputs.begin());
}

/// The inputs and computed values whose elements were only moved or converted into `values`, in any branch.
std::set<Value*> sources_of(std::vector<Value*> values) {
  std::set<Value*> seen;
  std::set<Value*> sources;
  while (!values.empty()) {
    Value* value = values.back();
    values.pop_back();
    if (!value || value->known || !seen.insert(value).second) continue;
    const Node* node = value->producer();
    if (has(node, Trait::branch)) {
      for (const Body& body : node->bodies()) values.push_back(body.graph->outputs().at(slot_of(*value)));
    } else if (!has(node, Trait::movement | Trait::cast)) {
      sources.insert(value);
    } else if (has(node, Trait::join)) {
      values.insert(values.end(), node->inputs().begin(), node->inputs().end());
    } else {
      values.push_back(node->input(0));
    }
  }
  return sources;
}

bool is_input_of(const Graph& graph, const Value& value) {
  return value.is_input() && &value.graph() == &graph && !value.listed_as_input;
}

bool may_have_one_type(const Value& a, const Value& b) {
  const auto may_agree = [](const Dim& x, const Dim& y) { return !provably_different(x, y); };
  return a.dtype() == b.dtype() &&
         (!a.rank() || !b.rank() || std::ranges::equal(*a.type.shape, *b.type.shape, may_agree));
}

/// Each dynamic size of an input is a symbol of its own, which tells the axis that it became.
std::optional<Cache> as_cache(Value& input, Value& output) {
  if (!input.rank() || input.rank() != output.rank() || input.dtype() != output.dtype()) return std::nullopt;
  std::optional<Cache> cache;
  for (int64_t axis = 0; axis < *input.rank(); ++axis) {
    const Dim& before = (*input.type.shape)[axis];
    const Dim added = (*output.type.shape)[axis] - before;
    if (added == 0) continue;
    const bool grows = std::ranges::all_of(added.terms(), [](const Dim::Term& term) { return term.coefficient > 0; });
    if ((grows && cache) || (!grows && added.is_static())) return std::nullopt;
    if (grows) cache = Cache{&input, &output, axis, added};
  }
  return cache;
}

}  // namespace

std::vector<StateTensor> find_recurrent_state(const Graph& graph) {
  std::vector<StateTensor> state;
  if (std::ranges::none_of(graph.all_nodes(), [](const Node* node) { return has(node, Trait::recurrent); }))
    return state;
  for (Value* output : graph.outputs()) {
    std::vector<Value*> initial;
    bool is_final = true;
    for (const Value* source : sources_of({output})) {
      is_final = is_final && has(source->producer(), Trait::recurrent) && slot_of(*source) > 0;
      if (is_final) initial.push_back(source->producer()->input(first_initial_state + slot_of(*source) - 1));
    }
    std::set<Value*> inputs = sources_of(std::move(initial));
    // A branch may start from zeros instead.
    std::erase_if(inputs, [&](const Value* source) { return !is_input_of(graph, *source); });
    if (!is_final || inputs.size() != 1) continue;
    const Value& input = **inputs.begin();
    if (may_have_one_type(input, *output) && std::ranges::count(state, input.name, &StateTensor::input) == 0) {
      state.push_back({input.name, output->name});
    }
  }
  return state;
}

std::vector<Cache> find_caches(const Graph& graph) {
  std::vector<Cache> caches;
  for (Value* output : graph.outputs()) {
    std::set<Value*> inputs = sources_of({output});
    std::erase_if(inputs, [&](const Value* source) { return !is_input_of(graph, *source); });
    // The new entries may be an input too.
    if (inputs.size() > 1) std::erase_if(inputs, [](const Value* input) { return input->dims().has_value(); });
    if (inputs.size() != 1 || std::ranges::count(caches, *inputs.begin(), &Cache::input) > 0) continue;
    if (const std::optional<Cache> cache = as_cache(**inputs.begin(), *output)) caches.push_back(*cache);
  }
  return caches;
}

}  // namespace onnxfit
