#include "precision/faults.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "ops/ranges.hpp"
#include "ops/traits.hpp"

namespace onnxfit::float16 {
namespace {

/// Beyond this, a proved bound is only that of a type.
constexpr double largest_index = 0x1p24;

std::string range_text(const Value& value, const Range& range) {
  if (range.low == range.high) return fmt::format("{} is {:.3g}", in_quotes(value.name), range.low);
  return fmt::format("{} spans {:.3g} to {:.3g}", in_quotes(value.name), range.low, range.high);
}

bool vanishes(const Range& range) { return magnitude(range) > 0 && magnitude(range) <= smallest_subnormal / 2; }

bool casts_to_integer(const Node& node) { return has(node, Trait::cast) && is_integer(node.output()->dtype()); }

/// The node, and the nearest of `nodes` before it: the cause of a NaN is an operand that was rounded, as a divisor to
/// 0.
std::vector<const Node*> with_rounded_sources(const Node& node, const NodeSet& nodes) {
  std::vector<const Node*> found = {&node};
  std::vector<const Node*> pending = found;
  NodeSet visited;
  while (!pending.empty()) {
    const Node* reader = pending.back();
    pending.pop_back();
    for (const Value* operand : reader->operands()) {
      const Node* source = operand->producer();
      if (source && visited.insert(source).second) (nodes.contains(source) ? found : pending).push_back(source);
    }
  }
  return found;
}

class FaultFinder {
 public:
  FaultFinder(const NodeSet& nodes, const Ranges& ranges) : nodes_(nodes), ranges_(ranges) {}

  /// A tensor's readers must have been examined before it.
  std::optional<Fault> examine(const Value& value) {
    if (value.dtype() != DType::float32) return std::nullopt;
    std::vector<Use> readers;
    std::ranges::copy_if(value.uses(), std::back_inserter(readers), [&](const Use& use) {
      return nodes_.contains(use.node) && is_rounded_operand(*use.node, use.slot);
    });
    const bool is_made_here = nodes_.contains(value.producer());
    if (readers.empty() && !is_made_here) return std::nullopt;
    const auto any_reader = [&](const auto& test) {
      return std::ranges::any_of(readers, [&](const Use& use) { return test(*use.node); });
    };
    const auto fault = [&](const char* need, const Range& range) {
      Fault found{need, range_text(value, range), {}};
      if (is_made_here) found.nodes.push_back(value.producer());
      for (const Use& use : readers) found.nodes.push_back(use.node);
      return found;
    };

    const std::optional<Range> seen = value.known ? constant_range(value, readers) : measured(ranges_, value);
    const Range range = finite_part(seen.value_or(Range{0, 0}));
    if (magnitude(range) > largest) {
      const bool leaves = is_made_here && readers.size() < value.uses().size();
      const bool is_harmless =
          !leaves && std::ranges::all_of(readers, [&](const Use& use) { return ignores_overflow(use, range); });
      if (!is_harmless) return fault("in float16, values must stay within 65,504", range);
      harmless_.insert(&value);
    }
    if (vanishes(range) && any_reader([&](const Node& node) { return magnifies(node); })) {
      return fault("in float16, values must not all vanish", range);
    }
    const Range proved = range_of(value);
    const bool is_bounded = !seen && proved.whole && magnitude(proved) < largest_index;
    const Range whole = is_bounded ? proved : range;
    const bool is_cast = seen && is_made_here && proved.whole && has(value.producer(), Trait::cast);
    if (magnitude(whole) > largest_whole && (is_cast || any_reader(casts_to_integer))) {
      return fault("in float16, integers must stay within 2,048", whole);
    }
    return std::nullopt;
  }

 private:
  /// Weights are not read.
  static std::optional<Range> constant_range(const Value& value, const std::vector<Use>& readers) {
    const bool is_weight = std::ranges::any_of(
        readers, [](const Use& use) { return is_heavy(*use.node) || role_of(*use.node, 0) == Role::table; });
    return is_weight && !value.known->is_small() ? std::nullopt : std::optional(range_of_elements(*value.known));
  }

  /// Whether a vanishing operand counts in its result, unlike a term of a sum.
  bool magnifies(const Node& node) const {
    if (!has(node, Trait::multiplicative | Trait::singular_at_zero) && !is_heavy(node)) return false;
    const std::optional<Range> result = measured(ranges_, *node.output());
    return !result || !vanishes(*result);
  }

  bool ignores_overflow(const Use& use, const Range& range) const {
    const Node& node = *use.node;
    if (saturates(use, range)) return true;
    return node.input(use.slot)->known ? takes_as_infinity(node) : harmless_.contains(node.output());
  }

  const NodeSet& nodes_;
  const Ranges& ranges_;
  /// They overflow, and nothing comes of it.
  std::unordered_set<const Value*> harmless_;
};

}  // namespace

std::vector<Fault> range_faults(const Graph& graph, const NodeSet& nodes, const Ranges& ranges) {
  std::vector<Value*> values = graph.constants();
  values.insert(values.end(), graph.inputs().begin(), graph.inputs().end());
  for (const Node* node : graph.nodes()) values.insert(values.end(), node->outputs().begin(), node->outputs().end());
  FaultFinder finder(nodes, ranges);
  std::vector<Fault> faults;
  for (const Value* value : values | std::views::reverse) {
    if (std::optional<Fault> fault = value ? finder.examine(*value) : std::nullopt) faults.push_back(*std::move(fault));
  }
  std::ranges::reverse(faults);
  return faults;
}

std::vector<Fault> exp_faults(const Graph& graph, const NodeSet& nodes, const Ranges& ranges) {
  std::vector<Fault> faults;
  for (const Node* node : graph.nodes()) {
    if (!nodes.contains(node) || !may_underflow_exp(*node, ranges)) continue;
    if (const std::optional<Range> seen = measured(ranges, *node->input(0)))
      faults.push_back({"in float16, exponents must stay well above -88", range_text(*node->input(0), *seen), {node}});
  }
  return faults;
}

std::vector<Fault> nan_faults(const CanonicalModel& model, const NodeSet& nodes, std::span<const NamedTensors> feeds,
                              const Ranges& ranges) {
  const auto expected = observe(model, {}, feeds, Detail::nan).with_nan;
  const auto actual = observe(model, nodes, feeds, Detail::nan).with_nan;
  const Ranges rounded = observe(model, nodes, feeds, Detail::ranges).ranges;
  for (const Node* node : model.graph->nodes()) {
    for (const Value* value : node->outputs()) {
      const std::optional<Range> range = value ? measured(ranges, *value) : std::nullopt;
      if (!range) continue;
      const bool is_infinite =
          magnitude(*range) <= largest && magnitude(measured(rounded, *value).value_or(*range)) > largest;
      if (!is_infinite && (!actual.contains(value->name) || expected.contains(value->name))) continue;
      return {{"in float16, finite values must not become NaN or infinite", range_text(*value, *range),
               with_rounded_sources(*node, nodes)}};
    }
  }
  return {};
}

}  // namespace onnxfit::float16
