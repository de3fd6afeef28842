#include "verify/regions.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/progress.hpp"
#include "ir/copy.hpp"
#include "ir/schema.hpp"
#include "ops/opsets/export.hpp"
#include "ops/qonnx.hpp"
#include "ops/traits.hpp"
#include "rewrite/builder.hpp"
#include "verify/samples.hpp"
#include "verify/sizes.hpp"

namespace onnxfit::verification {
namespace {

/// Steps back from a region's inputs, in search of ones that both sides read.
constexpr size_t most_expansions = 32;

using Values = std::vector<const Value*>;
using Names = std::set<std::string>;

bool is_custom(const Node& node) {
  return !newest_schema(node.op) && node.op.domain() != "com.microsoft" && qonnx_op(node).empty();
}

bool same_operator(const Node& a, const Node& b) {
  return a.op == b.op && a.attributes.key() == b.attributes.key() && a.inputs().size() == b.inputs().size() &&
         a.bodies().empty() && b.bodies().empty();
}

const Value* main_value(const Reference& original, const std::string& name) {
  const Value* value = original.find(name);
  return value && !value->graph().owner() ? value : nullptr;
}

size_t slot_of(const Value& value) {
  const std::vector<Value*>& outputs = value.producer()->outputs();
  return static_cast<size_t>(std::ranges::find(outputs, &value) - outputs.begin());
}

/// The original at the first sizes that suit it, so that sizes which belong together agree.
std::optional<Reference> at_usual_sizes(const ModelPair& pair) {
  std::optional<Reference> general = Reference::of(pair.pinned);
  if (!general) return std::nullopt;
  const Graph& graph = *pair.pinned.graph;
  const std::vector<NamedTensors> given = split_samples(graph, pair.options.samples);
  for (InputShapes shapes : candidate_shapes(graph, *general->imported().graph,
                                             given.empty() ? NamedTensors() : given[0], SizeKind::usual)) {
    for (const Value* input : graph.inputs()) {
      if (!input->type.shape) shapes.erase(input->name);
    }
    if (std::optional<Reference> sized = Reference::of(pair.pinned, {.shapes = shapes})) return sized;
  }
  return general;
}

/// The stages as one canonical model. Only names that the original has are kept.
std::optional<CanonicalModel> joined(const Models& stages, const Reference& original) {
  CanonicalModel whole;
  std::unordered_map<std::string, Value*> passed;
  for (const FileModel* stage : stages) {
    const std::optional<Reference> imported = Reference::of(*stage);
    if (!imported) return std::nullopt;
    for (const Opset& opset : imported->imported().opsets) {
      whole.set_opset(opset.domain, std::max(opset.version, whole.opset(opset.domain)));
    }
    Copier copier(*whole.graph, [&](const Value& value) -> Value& {
      if (value.constant()) return whole.graph->add_constant({}, *value.constant());
      Value*& source = passed[value.name];
      return source ? *source : *(source = &whole.graph->add_input(value.name, value.type));
    });
    for (const Node* node : imported->imported().graph->nodes()) copier.copy(*node);
    for (const Value* output : imported->imported().graph->outputs()) {
      Value& copy = copier.map(*output);
      if (copy.constant()) copy.name = output->name;
      whole.graph->add_output(*(passed[output->name] = &copy));
    }
  }
  for (const Node* node : whole.graph->nodes()) {
    for (Value* output : node->outputs()) {
      if (output && !output->is_output() && !main_value(original, output->name)) output->name.clear();
    }
  }
  return whole;
}

/// The nodes behind some values, back to tensors that both sides have.
struct Cone {
  std::unordered_set<const Node*> nodes;
  /// Those whose elements are read, and all.
  Names read;
  Names inputs;
};

class RegionFinder {
 public:
  RegionFinder(const Reference& original, const CanonicalModel& fitted) : original_(original), fitted_(fitted) {
    for (const CanonicalModel* model : {&original.imported(), &fitted}) {
      for (const Node* node : model->graph->nodes()) positions_.emplace(node, positions_.size());
    }
    for (const Value* input : fitted.graph->inputs()) theirs_.emplace(input->name, input);
    for (const Value* output : fitted.graph->outputs()) theirs_.emplace(output->name, output);
    for (const Node* node : fitted.graph->nodes()) {
      for (const Value* output : node->outputs()) {
        if (output && !output->name.empty()) theirs_.emplace(output->name, output);
      }
    }
  }

  std::vector<Region> find() && {
    const Graph& graph = *original_.imported().graph;
    for (const Value* output : graph.outputs()) binding_.insert(output->name);
    for (const Node* node : graph.nodes()) {
      checkpoint();
      Values own;
      Values theirs;
      for (const Value* output : node->outputs()) {
        if (!output || !theirs_.contains(output->name) || !(output->is_output() || is_shared(output->name))) continue;
        if (is_unchanged(*output, *theirs_.at(output->name))) continue;
        own.push_back(output);
        theirs.push_back(theirs_.at(output->name));
      }
      if (!own.empty()) pending_.emplace_back(own, theirs);
    }
    for (const Value* output : graph.outputs()) {
      const Value* theirs = output->constant() ? theirs_.at(output->name) : nullptr;
      if (theirs && !is_same_operand(output, theirs)) pending_.push_back({{output}, {theirs}});
    }
    std::vector<Region> regions;
    for (const auto& [own, theirs] : pending_) regions.push_back(region_of(own, theirs));
    return regions;
  }

 private:
  /// Both sides have it, and it can be seeded: it is no size, and no sequence.
  [[nodiscard]] bool is_shared(const std::string& name) const {
    const Value* own = main_value(original_, name);
    if (!own || own->is_input()) return own != nullptr;
    const auto theirs = theirs_.find(name);
    if (theirs == theirs_.end() || own->known || own->contents || !own->type.opaque.empty()) return false;
    return !types_conflict(own->type, theirs->second->type);
  }

  [[nodiscard]] bool is_same_operand(const Value* own, const Value* theirs) const {
    if (!own || !theirs) return own == theirs;
    if (own->known && theirs->known) return same_elements(*own->known, *theirs->known);
    if (own->name != theirs->name) return false;
    if (is_shared(own->name)) return true;
    const Node* a = own->producer();
    const Node* b = theirs->producer();
    return a && b && same_operator(*a, *b) && slot_of(*own) == slot_of(*theirs) &&
           std::ranges::equal(a->inputs(), b->inputs(), [&](auto* x, auto* y) { return is_same_operand(x, y); });
  }

  /// A custom operator cannot run, so its operands become regions in its place.
  bool is_unchanged(const Value& own, const Value& theirs) {
    const Node& a = *own.producer();
    const Node* b = theirs.producer();
    if (!b || !same_operator(a, *b) || slot_of(own) != slot_of(theirs)) return false;
    std::vector<size_t> changed;
    for (size_t slot = 0; slot < a.inputs().size(); ++slot) {
      if (is_same_operand(a.input(slot), b->input(slot))) continue;
      if (!is_custom(a) || !a.input(slot) || !b->input(slot)) return false;
      changed.push_back(slot);
    }
    for (const size_t slot : changed) pending_.push_back({{a.input(slot)}, {b->input(slot)}});
    for (const Value* input : a.inputs()) {
      if (input) binding_.insert(input->name);
    }
    return true;
  }

  [[nodiscard]] bool is_original(const Value& value) const {
    return &value.graph() == original_.imported().graph.get();
  }
  [[nodiscard]] bool is_constant(const Value& value) const {
    return value.constant() || (value.known && is_original(value));
  }

  /// `inner` names the shared tensors that the region computes itself.
  [[nodiscard]] Cone cone_of(const Values& results, const Names& inner) const {
    Cone cone;
    std::vector<std::pair<const Value*, bool>> pending;
    for (const Value* result : results) pending.emplace_back(result, true);
    while (!pending.empty()) {
      const auto [value, is_read] = pending.back();
      pending.pop_back();
      if (is_constant(*value)) continue;
      const Node* producer = value->producer();
      if (!producer || (is_shared(value->name) && !inner.contains(value->name))) {
        cone.inputs.insert(value->name);
        if (is_read) cone.read.insert(value->name);
      } else if (cone.nodes.insert(producer).second) {
        for (const Value* operand : producer->operands())
          pending.emplace_back(operand, !has(producer, Trait::shape_only));
      }
    }
    return cone;
  }

  /// The last of these that a node which can run computes.
  [[nodiscard]] const Value* last_computed(const Names& names) const {
    const Value* last = nullptr;
    for (const std::string& name : names) {
      const Value* value = main_value(original_, name);
      if (!value || !value->producer() || is_custom(*value->producer())) continue;
      if (!last || positions_.at(value->producer()) > positions_.at(last->producer())) last = value;
    }
    return last;
  }

  [[nodiscard]] Region region_of(const Values& own, const Values& theirs) const {
    Names inner;
    for (size_t i = 0; i < own.size(); ++i) {
      if (own[i]->name == theirs[i]->name) inner.insert(own[i]->name);
    }
    Cone a = cone_of(own, inner);
    Cone b = cone_of(theirs, inner);
    // An input that only one side reads may follow from another, so the two cannot be seeded apart.
    for (size_t step = 0; step < most_expansions && a.read != b.read; ++step) {
      a.read.merge(b.read);
      const Value* last = last_computed(a.read);
      if (!last) break;
      inner.insert(last->name);
      a = cone_of(own, inner);
      b = cone_of(theirs, inner);
    }
    a.inputs.merge(b.inputs);
    const auto is_binding = [&](const Value* value) { return binding_.contains(value->name); };
    return {extract(original_.imported(), a.nodes, a.inputs, own, own),
            extract(fitted_, b.nodes, a.inputs, theirs, own), std::ranges::any_of(own, is_binding)};
  }

  /// As written. The results get the names of `namesakes`.
  [[nodiscard]] FileModel extract(const Model& source, const std::unordered_set<const Node*>& cone, const Names& inputs,
                                  const Values& results, const Values& namesakes) const {
    CanonicalModel model{{.opsets = source.opsets}};
    Graph& graph = *model.graph;
    std::map<std::string, Value*> fed;
    for (const std::string& name : inputs) fed[name] = &graph.add_input(name, input_type(name));
    Copier copier(graph, [&](const Value& value) -> Value& {
      return is_constant(value) ? graph.add_constant({}, *value.known) : *fed.at(value.name);
    });
    std::vector<const Node*> nodes(cone.begin(), cone.end());
    std::ranges::sort(nodes, {}, [&](const Node* node) { return positions_.at(node); });
    for (const Node* node : nodes) {
      for (Value* output : copier.copy(*node).outputs()) {
        if (output) output->name.clear();
      }
    }
    for (size_t i = 0; i < results.size(); ++i) {
      Value& result = copier.map(*results[i]);
      const std::string& name = namesakes[i]->name;
      Value& output = Inserter(graph).copy(result, result.dtype());
      output.name = fed.contains(name) ? name + "'" : name;
      graph.add_output(output);
    }
    name_values(graph);
    FileModel written = export_model(model);
    for (Value* input : written.graph->inputs()) {
      if (const Value* own = main_value(original_, input->name)) input->range = own->range;
    }
    return written;
  }

  /// A custom operator's output may have a type on one side only, or on none.
  [[nodiscard]] Type input_type(const std::string& name) const {
    const Value* own = main_value(original_, name);
    const Type theirs = theirs_.contains(name) ? theirs_.at(name)->type : Type();
    Type type = own ? own->type : theirs;
    if (!type.shape) type.shape = theirs.shape;
    if (type.dtype == DType::undefined) type.dtype = theirs.dtype == DType::undefined ? DType::float32 : theirs.dtype;
    return type;
  }

  const Reference& original_;
  const CanonicalModel& fitted_;
  std::unordered_map<const Node*, size_t> positions_;
  std::unordered_map<std::string, const Value*> theirs_;
  /// The results of each region, on each side.
  std::vector<std::pair<Values, Values>> pending_;
  Names binding_;
};

}  // namespace

std::optional<std::vector<Region>> rewritten_regions(const ModelPair& pair) {
  const std::optional<Reference> original = at_usual_sizes(pair);
  const std::optional<CanonicalModel> fitted = original ? joined(pair.stages, *original) : std::nullopt;
  if (!fitted) return std::nullopt;
  return RegionFinder(*original, *fitted).find();
}

}  // namespace onnxfit::verification
