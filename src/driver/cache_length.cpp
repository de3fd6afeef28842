#include "driver/cache_length.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/defaults.hpp"
#include "driver/measure.hpp"
#include "numerics/compare.hpp"
#include "ops/opsets/export.hpp"
#include "ops/strided.hpp"
#include "ops/traits.hpp"
#include "partition/layout.hpp"
#include "rewrite/simplifier.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit {
namespace {

using Status = Verification::Status;

/// Masks and positions are constants of that size.
constexpr int64_t longest_cache = int64_t{1} << 24U;

Value* input_named(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.inputs(), name, &Value::name);
  return found == graph.inputs().end() ? nullptr : *found;
}

/// A pinned length has been folded into the positions, where it can no longer be told from other numbers.
void refuse_pinned_length(const Graph& pinned, const Graph& declared) {
  for (const Cache& cache : find_caches(pinned)) {
    const Type& type = input_named(declared, cache.input->name)->type;
    if ((*cache.input->type.shape)[cache.axis].is_static() && !(type.shape && (*type.shape)[cache.axis].is_static())) {
      fail("--cache-length sets axis {} of {}, so leave that size open: give no --dim for it, and -1 in --shape",
           cache.axis, in_quotes(cache.input->name));
    }
  }
}

/// Undoes the user's pins, so that they can be applied again, but keeps the sizes that were added to them.
void reopen_inputs(const ModelWithFixedCaches& fixed, const Graph& original, const std::map<std::string, Shape>& pinned,
                   const Pins& pins) {
  Graph& graph = *fixed.model.graph;
  for (const auto& [name, before] : pinned) {
    const Value* declared = input_named(original, name);
    if (!declared || !declared->type.shape) continue;
    Shape& shape = *input_named(graph, name)->type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (before[axis].is_static() || !shape[axis].is_static()) shape[axis] = (*declared->type.shape)[axis];
    }
  }
  for (Value* constant : graph.constants()) {
    if (pins.values.contains(constant->name)) constant->name = graph.unique_name(constant->name);
  }
  for (const std::vector<Value*>& values : {original.inputs(), original.constants()}) {
    for (const Value* value : values) {
      if (pins.values.contains(value->name)) graph.add_input(value->name, value->type);
    }
  }
}

Tensor newest_entries(const Tensor& tensor, int64_t axis, int64_t count) {
  Strides layout = row_major(tensor.dims());
  Ints dims = tensor.dims();
  layout.offset = (std::exchange(dims[axis], count) - count) * layout.strides[axis];
  return rearranged(tensor, dims, layout);
}

/// A mask's elements for an entry and for an empty slot.
struct MaskValues {
  double kept;
  double hidden;
};

class CacheCheck {
 public:
  CacheCheck(const FileModel& original, const ModelWithFixedCaches& fixed, const Pins& pins)
      : fixed_(fixed), original_(pinned(original, pins)), changed_(pinned(fixed.model, pins)) {
    const NamedTensors defaults = default_values(fixed.model);
    seeded_ = Samples{.defaults = defaults}.seeded_feed(import_with_defaults(fixed.model, defaults, pins));
    std::erase_if(seeded_, [&](const auto& entry) { return defaults.contains(entry.first); });
  }

  /// What differs with this many entries; empty if nothing does.
  [[nodiscard]] std::string difference(int64_t entries, MaskValues mask) const {
    NamedTensors padded = seeded_;
    NamedTensors exact = seeded_;
    const int64_t added = fixed_.state.front().added;
    for (const std::string& name : fixed_.masks) {
      const Tensor& seeded = seeded_.at(name);
      std::vector<double> elements(seeded.size());
      for (int64_t i = 0; i < seeded.size(); ++i) {
        elements[i] = i % (fixed_.length + added) < fixed_.length - entries ? mask.hidden : mask.kept;
      }
      padded[name] = Tensor::from_doubles(seeded.dtype(), seeded.dims(), elements);
      exact[name] = newest_entries(padded[name], seeded.rank() - 1, entries + added);
    }
    for (const StateTensor& cache : fixed_.state) {
      if (cache.axis) exact[cache.input] = newest_entries(seeded_.at(cache.input), *cache.axis, entries);
    }
    if (exact.erase(fixed_.counter) > 0) padded[fixed_.counter] = Tensor::vector(Ints{entries});

    NamedTensors expected = original_.run(exact);
    NamedTensors actual = changed_.run(padded);
    for (const StateTensor& cache : fixed_.state) {
      for (NamedTensors* results : {&expected, &actual}) {
        if (!cache.axis) continue;
        Tensor& result = results->at(cache.output);
        result = newest_entries(result, *cache.axis, std::min(entries + added, fixed_.length));
      }
    }
    for (const auto& [name, tensor] : expected) {
      const Difference found =
          compare(tensor, actual.at(name), {.relative = bit_width(tensor.dtype()) < 32 ? 2e-2 : 1e-3});
      if (!found.matches) return fmt::format("output {} {}", in_quotes(name), found.text);
    }
    return {};
  }

 private:
  /// With the pinned values, and with inputs of any size.
  static FileModel pinned(const FileModel& model, const Pins& pins) {
    FileModel copy = model.clone();
    pin(copy, pins);
    for (Value* input : copy.graph->inputs()) {
      for (size_t axis = 0; input->rank() && axis < input->type.shape->size(); ++axis)
        (*input->type.shape)[axis] = Dim::unknown();
    }
    return copy;
  }

  const ModelWithFixedCaches& fixed_;
  IsolatedSession original_;
  IsolatedSession changed_;
  NamedTensors seeded_;
};

}  // namespace

ModelWithFixedCaches with_fixed_caches(const FileModel& original, const Pins& pins, int64_t length) {
  if (length > longest_cache) fail("--cache-length may be at most {}", longest_cache);
  const NamedTensors defaults = default_values(original);
  CanonicalModel model = import_with_defaults(original, defaults, pins);
  Graph& graph = *model.graph;
  if (std::ranges::any_of(graph.nodes(), [](const Node* node) { return has(node, Trait::branch); })) {
    RuleCounts applied;
    simplify(graph, Rulebook({}, false), {}, applied);
  }
  refuse_pinned_length(graph, *original.graph);
  std::map<std::string, Shape> pinned;
  for (const Value* input : graph.inputs()) pinned[input->name] = input->type.shape.value_or(Shape());

  ModelWithFixedCaches fixed{fix_cache_length(graph, length)};
  fixed.length = length;
  fixed.model = export_model(std::move(model));
  restore_defaults(fixed.model, defaults);
  reopen_inputs(fixed, *original.graph, pinned, pins);
  return fixed;
}

void pin_as_planned(Pins& pins, const Graph& original, const Plan& plan) {
  for (const Port& port : plan.inputs) {
    if (!port.type.shape || !input_named(original, port.name)) continue;
    const Shape shape = *type_in_layout(port, Layout::onnx).shape;
    Ints dims;
    for (const Dim& size : shape) dims.push_back(size.is_static() ? size.value() : -1);
    const auto cache = std::ranges::find(plan.state, port.name, &StateTensor::input);
    if (cache != plan.state.end() && cache->axis && *cache->axis < std::ssize(dims)) dims[*cache->axis] = -1;
    pins.shapes.emplace(port.name, std::move(dims));
  }
}

Verification verify_fixed_caches(const FileModel& original, const ModelWithFixedCaches& fixed, const Pins& pins) {
  const StateTensor& first = fixed.state.front();
  const std::optional<Shape>& declared = input_named(*original.graph, first.input)->type.shape;
  const bool is_always_full = declared && (*declared)[*first.axis].is_static();
  const bool may_be_additive = std::ranges::any_of(
      fixed.masks, [&](const std::string& name) { return is_float(input_named(*fixed.model.graph, name)->dtype()); });
  try {
    const CacheCheck check(original, fixed, pins);
    for (const int64_t entries : is_always_full ? Ints{fixed.length} : Ints{fixed.length / 2, fixed.length}) {
      const std::string difference = check.difference(entries, {1, 0});
      if (difference.empty() || (may_be_additive && check.difference(entries, {0, -1e4}).empty())) continue;
      return {
          .status = Status::differs,
          .summary = fmt::format("with {} of the cache's {} slots filled, {}; this model cannot take --cache-length",
                                 entries, fixed.length, difference)};
    }
  } catch (const Error& error) {
    return {.summary = fmt::format("the fixed cache could not be compared with a growing one: {}", error.what())};
  }
  return {.status = Status::matches,
          .summary = fmt::format("a {} cache gives what the original's growing one does",
                                 is_always_full ? "full" : "full or half-filled")};
}

Verification with_cache_verification(Verification result, const Verification& caches) {
  if (result.status == Status::differs || (result.status == Status::not_verified && caches.status != Status::differs)) {
    return result;
  }
  if (caches.status != Status::matches) return caches;
  result.summary += "; " + caches.summary;
  return result;
}

std::string cache_note(const ModelWithFixedCaches& fixed) {
  const auto caches = std::ranges::count_if(fixed.state, [](const StateTensor& each) { return each.axis.has_value(); });
  std::string note =
      fmt::format("The model has {} of {} slots, with the newest entry last.", count_of(caches, "cache"), fixed.length);
  if (!fixed.masks.empty()) {
    note += fmt::format(" {} must hide the empty slots, which come first.", quoted_list(fixed.masks));
  }
  if (!fixed.counter.empty()) {
    note += fmt::format(" The new input {} counts the entries, and Pipeline carries it with the caches.",
                        in_quotes(fixed.counter));
  }
  return note;
}

}  // namespace onnxfit
