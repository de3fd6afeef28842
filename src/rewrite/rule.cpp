#include "rewrite/rule.hpp"

#include <stdexcept>

#include "base/fail.hpp"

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

Attempt connect(std::unique_ptr<Patch> patch, const Exprs& results, const Node& node) {
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (!node.is_output_used(slot)) continue;
    if (slot >= results.size() || !results[slot]) return {.reason = fmt::format("output {} must be unused", slot)};
    Value& result = results[slot].value();
    const Type& old = node.output(slot)->type;
    if (!can_stand_for(result.type, old)) {
      return {.reason = fmt::format("it gave {} for {}", result.type.text(), old.text()), .faulty = true};
    }
    patch->graph.add_output(result);
    patch->slots.push_back(slot);
  }
  patch->graph.erase_dead_nodes();
  return {.patch = std::move(patch)};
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
    return connect(std::move(patch), outcome.results, node);
  } catch (const Declined& declined) {
    return {.reason = declined.reason};
  } catch (const LimitError& error) {
    return {.reason = error.what()};
  } catch (const Error& error) {
    return {.reason = error.what(), .faulty = true};
  } catch (const std::logic_error& error) {
    return {.reason = error.what(), .faulty = true};
  } catch (const std::bad_optional_access& error) {
    return {.reason = error.what(), .faulty = true};
  }
}

}  // namespace onnxfit
