#include "verify/model_pair.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>
#include <unordered_set>
#include <utility>

#include "base/text.hpp"
#include "ops/traits.hpp"
#include "ops/work.hpp"
#include "partition/default_inputs.hpp"
#include "rules/qonnx.hpp"

namespace onnxfit::verification {
namespace {

/// For approximate rules, unless the user says otherwise.
constexpr double approximate_tolerance = 2e-2;

std::multiset<std::string> random_draws(const Models& models, bool by_name) {
  std::multiset<std::string> draws;
  for (const FileModel* model : models) {
    for (const Node* node : model->graph->all_nodes()) {
      if (node->bodies().empty() && is_random(*node) && node->output())
        draws.insert(node->op.name() + (by_name ? node->output()->name : ""));
    }
  }
  return draws;
}

using SizeOf = std::function<double(const Value&)>;

/// Every n-th of `values`, so that they fit in `room`, which shrinks.
void take_evenly(std::vector<const Value*> values, const SizeOf& size_of, double& room,
                 std::unordered_set<const Value*>& taken) {
  std::erase_if(values, [&](const Value* value) { return taken.contains(value); });
  double total = 0;
  for (const Value* value : values) total += size_of(*value);
  const double share = total <= room ? 1 : room / total;
  double credit = 0;
  // From the end, where one tensor vouches for most.
  for (const Value* value : values | std::views::reverse) {
    const double size = size_of(*value);
    credit += share * size;
    if (size > room || credit < 0) continue;
    taken.insert(value);
    credit -= size;
    room -= size;
  }
}

/// Before opset 11, the branches of an If must give equal shapes.
bool is_reachable(const Value& value, const FileModel& model) { return !value.graph().owner() || model.opset() >= 11; }

void add_once(Strings& list, std::string_view text) {
  if (!text.empty() && std::ranges::find(list, text) == list.end()) list.emplace_back(text);
}

}  // namespace

bool types_conflict(const Type& a, const Type& b) {
  if (a.dtype != b.dtype && a.dtype != DType::undefined && b.dtype != DType::undefined) return true;
  const auto agree = [](const Dim& x, const Dim& y) { return !x.is_static() || !y.is_static() || x == y; };
  return a.shape && b.shape && !std::ranges::equal(*a.shape, *b.shape, agree);
}

bool is_discontinuous(const Value& value) {
  return !is_float(value.dtype()) || is_qonnx_quantizer(*value.producer()) ||
         has(value.producer(), Trait::discontinuous);
}

double bytes_of(const Strings& names, const Reference& reference) {
  double bytes = 0;
  for (const std::string& name : names) {
    if (const Value* value = reference.find(name); value && value->dims()) bytes += byte_estimate(*value);
  }
  return bytes;
}

ModelPair::ModelPair(const FileModel& written, Models fitted, const VerifyOptions& settings)
    : original(written),
      given_stages(std::move(fitted)),
      stages(given_stages),
      options(settings),
      pinned(original.clone()),
      same_random_numbers_(random_draws({&original}, options.names_correspond) ==
                           random_draws(stages, options.names_correspond)),
      is_random_(!random_draws({&original}, false).empty()) {
  const std::vector<Value*> inputs = pinned.graph->inputs();
  pin(pinned, options.pins);
  for (const Value* input : inputs) {
    if (input->constant()) pinned_values.emplace(input->name, *input->constant());
  }
  open_defaults();
  for (const FileModel* stage : stages) {
    for (const Value* value : tappable_values(*stage->graph)) {
      if (!value->uses().empty() && is_reachable(*value, *stage))
        computed_.emplace(value->name, Computed{stage, value});
    }
  }
  match_inputs();
}

void ModelPair::open_defaults() {
  NamedTensors own = default_values(original);
  std::erase_if(own, [&](const auto& entry) { return options.pins.values.contains(entry.first); });
  for (const FileModel* stage : own.empty() ? Models() : stages) {
    if (stage->ir_version < first_ir_with_defaults) continue;
    for (const Value* theirs : stage->graph->constants()) {
      const auto found = theirs->listed_as_input ? own.find(theirs->name) : own.end();
      if (found != own.end() && same_elements(found->second, *theirs->known)) defaults.insert(*found);
    }
  }
  if (defaults.empty()) return;
  pinned = with_defaults_as_inputs(pinned, defaults);
  for (Value* input : pinned.graph->inputs()) input->listed_as_input = false;
  own_stages_.reserve(stages.size());
  for (const FileModel*& stage : stages) stage = &own_stages_.emplace_back(with_defaults_as_inputs(*stage, defaults));
}

bool ModelPair::is_complete(const NamedTensors& feeds) const {
  return !feeds.empty() && std::ranges::all_of(pinned.graph->inputs(), [&](const Value* input) {
    return feeds.contains(input->name) || defaults.contains(input->name);
  });
}

void ModelPair::match_inputs() {
  std::unordered_map<std::string, Value*> inputs;
  for (Value* input : pinned.graph->inputs()) inputs.emplace(input->name, input);
  std::set<std::string> delivered;
  for (const FileModel* stage : stages) {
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

void ModelPair::match_input(const Value& theirs, Value& own) {
  if (types_conflict(theirs.type, own.type)) {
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

FileModel ModelPair::runnable(const Reference& reference) const {
  FileModel model = pinned.clone();
  // With sizes fixed, ONNX Runtime refuses a branch that does not suit them, even if it is never taken.
  for (Value* input : model.graph->inputs()) {
    if (defaults.contains(input->name)) continue;
    input->type = (*std::ranges::find(original.graph->inputs(), input->name, &Value::name))->type;
  }
  for (const Node* node : model.graph->all_nodes()) {
    for (Value* output : node->outputs()) {
      if (!output) continue;
      output->type.shape.reset();
      if (&node->graph() != model.graph.get() || output->is_output()) continue;
      const Value* inferred = reference.find(output->name);
      output->type.dtype = inferred ? inferred->dtype() : DType::undefined;
    }
  }
  return model;
}

Chain ModelPair::chain(const Models& models, Taps taps, int threads) const {
  return {models, std::move(taps), threads, options.names_correspond};
}

bool ModelPair::inner_tensors_decide() const {
  return options.names_correspond && !options.approximate && !options.tolerance;
}

bool ModelPair::is_comparable(const Reference& reference, const std::string& name) const {
  return same_random_numbers_ || !reference.properties(name).random;
}

Tolerance ModelPair::tolerance(const Reference& reference, const std::string& name, bool is_output,
                               bool is_extreme) const {
  const ValueProperties properties = reference.properties(name);
  Tolerance tolerance = properties.tolerance;
  // An absolute error can be all of a small output. It is let pass only on data that is meant to make outputs vanish,
  // below float32, and with approximate rules.
  if (is_output && !is_extreme && !options.approximate && tolerance.relative <= Tolerance().relative) {
    tolerance.absolute = properties.runtime_error;
  }
  tolerance.faint_channels = is_output && !options.approximate;
  tolerance.same_non_finite = is_output && !is_extreme;
  if (options.tolerance || options.approximate) {
    tolerance.flips = tolerance.relative =
        options.tolerance.value_or(std::max(tolerance.relative, approximate_tolerance));
    tolerance.absolute = std::min(tolerance.absolute, tolerance.relative / 100);
  }
  return tolerance;
}

Strings ModelPair::shared_tensors(const Reference& reference, double bytes, double unknown_bytes) const {
  std::vector<const Value*> all, rewritten;
  for (const Value* output : tappable_values(*pinned.graph)) {
    const Value* own =
        !output->uses().empty() && is_reachable(*output, pinned) ? reference.find(output->name) : nullptr;
    const auto theirs = own ? computed_.find(own->name) : computed_.end();
    if (theirs == computed_.end() || !is_arithmetic(own->dtype()) || !theirs->second.value->type.opaque.empty())
      continue;
    if (!reference.properties(own->name).varies || !is_comparable(reference, own->name)) continue;
    if (own->dtype() != DType::float32 && (own->graph().owner() || theirs->second.value->graph().owner())) continue;
    const Node& producer = *theirs->second.value->producer();
    if (!producer.origin.rules.empty() || producer.op != output->producer()->op) rewritten.push_back(own);
    all.push_back(own);
  }
  const SizeOf size_of = [&](const Value& value) {
    return std::max(byte_estimate(value), value.dims() ? 0 : unknown_bytes);
  };
  std::vector<const Value*> small, jumps;
  std::ranges::copy_if(all, std::back_inserter(small), [&](const Value* value) {
    return 4 * size_of(*value) * static_cast<double>(all.size()) <= bytes;
  });
  std::ranges::copy_if(all, std::back_inserter(jumps), [](const Value* value) { return is_discontinuous(*value); });
  std::unordered_set<const Value*> taken;
  take_evenly(small, size_of, bytes, taken);
  double reserve = bytes / 4;
  bytes -= reserve;
  take_evenly(jumps, size_of, bytes, taken);
  take_evenly(rewritten, size_of, bytes, taken);
  take_evenly(all, size_of, reserve += bytes, taken);
  Strings names;
  for (const Value* value : all) {
    if (taken.contains(value)) names.push_back(value->name);
  }
  return names;
}

bool ModelPair::has_same_operator(const Reference& reference, const std::string& name) const {
  const Value* own = reference.find(name);
  const auto theirs = computed_.find(name);
  if (!own || !own->producer() || theirs == computed_.end()) return false;
  const Node& node = *theirs->second.value->producer();
  const auto name_of = [](const Value* value) { return value ? value->name : ""; };
  return node.op == own->producer()->op &&
         std::ranges::equal(node.inputs(), own->producer()->inputs(), {}, name_of, name_of);
}

Verification::Blame ModelPair::blame(const std::string& tensor, const Strings& trusted) const {
  constexpr size_t most_nodes = 200;
  Verification::Blame blame{.tensor = tensor};
  std::unordered_set<std::string_view> seen(trusted.begin(), trusted.end());
  std::vector<Computed> pending;
  if (const auto found = computed_.find(tensor); found != computed_.end()) pending.push_back(found->second);
  for (size_t i = 0; i < std::min(pending.size(), most_nodes); ++i) {
    const FileModel& stage = *pending[i].stage;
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
  for (const Node* node : original.graph->nodes()) {
    const auto is_it = [&](const Value* output) { return output && output->name == tensor; };
    if (blame.nodes.empty() && std::ranges::any_of(node->outputs(), is_it)) blame.nodes = original.source_names(*node);
  }
  return blame;
}

}  // namespace onnxfit::verification
