#include "verify/pairing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "base/text.hpp"
#include "graph/op_traits.hpp"
#include "shapes/work.hpp"

namespace onnxfit::verification {
namespace {

/// For approximate rules, unless the user says otherwise.
constexpr double approximate_tolerance = 2e-2;

std::multiset<std::string> random_draws(const Models& models, bool by_name) {
  std::multiset<std::string> draws;
  for (const Model* model : models) {
    for (const Node* node : model->graph->all_nodes()) {
      if (node->bodies().empty() && is_random(*node) && node->output())
        draws.insert(node->op + (by_name ? node->output()->name : ""));
    }
  }
  return draws;
}

bool conflict(const Type& a, const Type& b) {
  if (a.dtype != b.dtype && a.dtype != DType::undefined && b.dtype != DType::undefined) return true;
  const auto agree = [](const Dim& x, const Dim& y) { return !x.is_static() || !y.is_static() || x == y; };
  return a.shape && b.shape && !std::ranges::equal(*a.shape, *b.shape, agree);
}

/// Every n-th of `values`, so that they fit in `room`, which shrinks.
void take_evenly(const std::vector<const Value*>& values, double& room, std::unordered_set<const Value*>& taken) {
  double total = 0;
  for (const Value* value : values) total += byte_estimate(*value);
  const double share = total <= room ? 1 : room / total;
  double credit = 0;
  // From the end, where one tensor vouches for most.
  for (auto value = values.rbegin(); value != values.rend(); ++value) {
    const double size = byte_estimate(**value);
    credit += share * size;
    if (size > room || credit <= 0) continue;
    taken.insert(*value);
    credit -= size;
    room -= size;
  }
}

void add_once(Strings& list, std::string_view text) {
  if (!text.empty() && std::ranges::find(list, text) == list.end()) list.emplace_back(text);
}

}  // namespace

Pairing::Pairing(const Model& original, Models fitted, const VerifyOptions& settings)
    : stages(std::move(fitted)),
      options(settings),
      pinned(original.clone()),
      original_(original),
      same_random_numbers_(random_draws({&original}, options.names_correspond) ==
                           random_draws(stages, options.names_correspond)) {
  const std::vector<Value*> inputs = pinned.graph->inputs();
  pin(pinned, options.pins);
  for (const Value* input : inputs) {
    if (input->constant()) pinned_values.emplace(input->name, *input->constant());
  }
  for (const Model* stage : stages) {
    for (const Node* node : stage->graph->nodes()) {
      for (const Value* output : node->outputs()) {
        if (output && !output->uses().empty()) computed_.emplace(output->name, Computed{stage, output});
      }
    }
  }
  match_inputs();
}

void Pairing::match_inputs() {
  std::unordered_map<std::string, Value*> inputs;
  for (Value* input : pinned.graph->inputs()) inputs.emplace(input->name, input);
  std::set<std::string> delivered;
  for (const Model* stage : stages) {
    for (const Value* input : stage->graph->inputs()) {
      if (const auto own = inputs.find(input->name); own != inputs.end()) {
        match_input(*input, *own->second);
      } else if (!delivered.contains(input->name) && !pinned_values.contains(input->name)) {
        mismatch =
            fmt::format("the fitted model needs an input {} that the original does not have", in_quotes(input->name));
      }
    }
    for (const Value* output : stage->graph->outputs()) delivered.insert(output->name);
  }
  for (const Value* output : pinned.graph->outputs()) {
    if (!delivered.contains(output->name) && !output->is_input()) {
      mismatch = fmt::format("the fitted model has no output {}", in_quotes(output->name));
    }
  }
}

void Pairing::match_input(const Value& theirs, Value& own) {
  if (conflict(theirs.type, own.type)) {
    mismatch = fmt::format("the input {} is {} in the fitted model, but {} in the original", in_quotes(own.name),
                           printable(theirs.type.text()), printable(own.type.text()));
    return;
  }
  if (!theirs.type.shape) return;
  if (!own.type.shape) own.type.shape = theirs.type.shape;
  const Shape before = *own.type.shape;
  for (size_t axis = 0; axis < before.size(); ++axis) {
    const Dim& fixed = (*theirs.type.shape)[axis];
    if (before[axis].is_static() || !fixed.is_static()) continue;
    for (Value* input : pinned.graph->inputs()) {
      if (input->type.shape) std::ranges::replace(*input->type.shape, before[axis], fixed);
    }
  }
  if (before != *own.type.shape) {
    notes.push_back(fmt::format("the fitted model takes {} only as {}, so no other size was compared",
                                in_quotes(own.name), printable(shape_text(*own.type.shape))));
  }
}

Model Pairing::runnable(const Survey& survey) const {
  Model model = pinned.clone();
  // With sizes fixed, ONNX Runtime refuses a branch that does not suit them, even if it is never taken.
  for (Value* input : model.graph->inputs()) {
    input->type = (*std::ranges::find(original_.graph->inputs(), input->name, &Value::name))->type;
  }
  for (const Node* node : model.graph->all_nodes()) {
    for (Value* output : node->outputs()) {
      if (!output) continue;
      output->type.shape.reset();
      if (&node->graph() != model.graph.get() || output->is_output()) continue;
      const Value* inferred = survey.find(output->name);
      output->type.dtype = inferred ? inferred->dtype() : DType::undefined;
    }
  }
  return model;
}

Chain Pairing::chain(const Models& models, Taps taps, int threads) const {
  return {models, std::move(taps), threads, options.names_correspond};
}

bool Pairing::inner_tensors_decide() const {
  return options.names_correspond && !options.approximate && !options.tolerance;
}

bool Pairing::is_comparable(const Survey& survey, const std::string& name) const {
  return same_random_numbers_ || !survey.traits(name).random;
}

Tolerance Pairing::tolerance(const Survey& survey, const std::string& name, bool is_output, bool stress) const {
  Tolerance tolerance = survey.traits(name).tolerance;
  tolerance.faint_channels = is_output && !options.approximate;
  tolerance.same_non_finite = is_output && !stress;
  if (options.tolerance || options.approximate) {
    tolerance.flips = tolerance.relative =
        options.tolerance.value_or(std::max(tolerance.relative, approximate_tolerance));
    tolerance.absolute = std::min(tolerance.absolute, tolerance.relative / 100);
  }
  return tolerance;
}

Strings Pairing::shared_tensors(const Survey& survey, double bytes) const {
  std::vector<const Value*> all, rewritten, others;
  for (const Node* node : pinned.graph->nodes()) {
    for (const Value* output : node->outputs()) {
      const Value* own = output && !output->uses().empty() ? survey.find(output->name) : nullptr;
      const auto theirs = own ? computed_.find(own->name) : computed_.end();
      if (theirs == computed_.end() || !is_arithmetic(own->dtype()) || !theirs->second.value->type.opaque.empty())
        continue;
      if (!survey.traits(own->name).varies || !is_comparable(survey, own->name)) continue;
      const Node& producer = *theirs->second.value->producer();
      (producer.origin.rules.empty() && producer.op == node->op ? others : rewritten).push_back(own);
      all.push_back(own);
    }
  }
  std::unordered_set<const Value*> taken;
  double reserve = bytes / 4;
  bytes -= reserve;
  take_evenly(rewritten, bytes, taken);
  take_evenly(others, reserve += bytes, taken);
  Strings names;
  for (const Value* value : all) {
    if (taken.contains(value)) names.push_back(value->name);
  }
  return names;
}

Verification::Blame Pairing::blame(const std::string& tensor, const Strings& trusted) const {
  constexpr size_t most_nodes = 200;
  Verification::Blame blame{.tensor = tensor};
  std::unordered_set<std::string_view> seen(trusted.begin(), trusted.end());
  std::vector<Computed> pending;
  if (const auto found = computed_.find(tensor); found != computed_.end()) pending.push_back(found->second);
  for (size_t i = 0; i < std::min(pending.size(), most_nodes); ++i) {
    const Model& stage = *pending[i].stage;
    const Node& producer = *pending[i].value->producer();
    std::vector<const Node*> nodes{&producer};
    for (const Body& body : producer.bodies()) {
      for (const Node* inner : body.graph->all_nodes()) {
        if (!inner->origin.rules.empty()) nodes.push_back(inner);
      }
    }
    for (const Node* node : nodes) {
      for (const std::string_view rule : node->origin.rules) add_once(blame.rules, rule);
      if (!stage.source_nodes || node->origin.nodes.empty()) continue;
      for (const std::string& name : stage.source_names(*node)) add_once(blame.nodes, name);
    }
    for (const Value* operand : producer.operands()) {
      const auto found = computed_.find(operand->name);
      if (found != computed_.end() && seen.insert(operand->name).second) pending.push_back(found->second);
    }
  }
  for (const Node* node : original_.graph->nodes()) {
    const auto is_it = [&](const Value* output) { return output && output->name == tensor; };
    if (blame.nodes.empty() && std::ranges::any_of(node->outputs(), is_it)) blame.nodes = original_.source_names(*node);
  }
  return blame;
}

}  // namespace onnxfit::verification
