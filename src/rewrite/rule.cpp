#include "rewrite/rule.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/fail.hpp"
#include "ops/infer.hpp"
#include "rewrite/rule_fault.hpp"

namespace onnxfit {
namespace {

bool can_stand_for(const Type& result, const Type& old) {
  if (result.dtype != old.dtype && result.dtype != DType::undefined && old.dtype != DType::undefined) return false;
  if (!result.shape || !old.shape) return true;
  if (result.shape->size() != old.shape->size()) return false;
  for (size_t axis = 0; axis < old.shape->size(); ++axis) {
    if (provably_different((*result.shape)[axis], (*old.shape)[axis])) return false;
  }
  return true;
}

Attempt connect(std::unique_ptr<Patch>& patch, const Exprs& results, const Node& node) {
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (!node.is_output_used(slot)) continue;
    if (slot >= results.size() || !results[slot]) return {.reason = fmt::format("output {} must be unused", slot)};
    Value& result = results[slot].value();
    const Type& old = node.output(slot)->type;
    if (!can_stand_for(result.type, old))
      throw std::logic_error(fmt::format("it gave {} for {}", result.type.text(), old.text()));
    patch->graph.add_output(result);
    patch->slots.push_back(slot);
  }
  patch->graph.erase_dead_nodes();
  return {.patch = std::move(patch)};
}

bool is_valid(Graph& graph) {
  try {
    infer(graph);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Few identities hold for empty tensors. A body may never run, and nothing here can tell whether a node of another
/// domain is valid. In all these cases the rule declines.
Attempt blame(const Rule& rule, const Node& node, const std::exception& error) {
  const auto is_empty = [](const Value* value) { return value && value->rank() && product(*value->type.shape) == 0; };
  if (std::ranges::any_of(node.inputs(), is_empty) || is_empty(node.output()) || node.graph().owner() ||
      !node.op.domain().empty())
    return {.reason = error.what()};
  throw RuleFault(rule.name, node, error.what());
}

}  // namespace

std::string_view accuracy_name(Accuracy accuracy) {
  if (accuracy == Accuracy::exact) return "exact";
  if (accuracy == Accuracy::absolute) return "absolute";
  return accuracy == Accuracy::rounding ? "rounding" : "approximate";
}

Attempt attempt(const Rule& rule, const Node& node) {
  auto patch = std::make_unique<Patch>();
  Builder builder(*patch, node);
  try {
    Outcome outcome = rule.build(node, builder);
    if (outcome.declined) return {.reason = std::move(outcome.declined->reason)};
    return connect(patch, outcome.results, node);
  } catch (const Declined& declined) {
    return {.reason = declined.reason};
  } catch (const LimitError& error) {
    return {.reason = error.what()};
  } catch (const Error& error) {
    // With a valid graph so far, it is the node's own attributes or weights that could not be read.
    return is_valid(patch->graph) ? Attempt{.reason = error.what()} : blame(rule, node, error);
  } catch (const std::logic_error& error) {
    return blame(rule, node, error);
  } catch (const std::bad_optional_access& error) {
    return blame(rule, node, error);
  }
}

}  // namespace onnxfit
