#include "target/node_rules.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ops/op_info.hpp"
#include "ops/operands.hpp"
#include "ops/opsets/export.hpp"

namespace onnxfit {
namespace {

using Cause = Legality::Cause;
using language::Truth;

std::string type_text(const Value& value) { return printable(value.type.text()); }

/// One node under judgement. Each check gives a legal legality if it finds no fault.
class Examination {
 public:
  Examination(const NodeRules& rules, const OpRules& own, const Node& node, int opset)
      : rules_(&rules), own_(&own), node_(&node), opset_(opset) {}

  [[nodiscard]] Legality legality() const {
    for (const auto check :
         {&Examination::opset, &Examination::bodies, &Examination::dtypes, &Examination::shapes,
          &Examination::requirements, &Examination::rank, &Examination::size, &Examination::fusions}) {
      if (Legality fault = (this->*check)(); !fault.legal()) return fault;
    }
    return {};
  }

 private:
  template <typename T>
  [[nodiscard]] const std::optional<T>& limit(std::optional<T> Limits::* which) const {
    return own_->limits.*which ? own_->limits.*which : rules_->shared.limits.*which;
  }

  /// The first input or result that is `faulty`. Parameters are not tensors to the target.
  template <typename Predicate>
  const Value* find_tensor(Predicate faulty) const {
    for (size_t slot = 0; slot < node_->inputs().size(); ++slot) {
      const Value* input = node_->input(slot);
      if (input && faulty(*input) && !is_parameter(*node_, slot)) return input;
    }
    for (size_t slot = 0; slot < node_->outputs().size(); ++slot) {
      const Value* output = node_->output(slot);
      if (output && (slot == 0 || node_->is_output_used(slot)) && faulty(*output)) return output;
    }
    return nullptr;
  }

  template <typename Predicate>
  const Value* find_dimension(Predicate faulty) const {
    return find_tensor([&](const Value& value) {
      return value.type.shape && std::ranges::any_of(*value.type.shape, [&](const Dim& dim) {
               return dim.is_static() && faulty(dim.value());
             });
    });
  }

  [[nodiscard]] Legality opset() const {
    if (node_->op.domain().empty()) {
      if (const auto& least = limit(&Limits::min_opset); least && opset_ < *least) {
        return {Cause::opset, fmt::format("the opset must be at least {}", *least), fmt::format("opset {}", opset_)};
      }
      if (const auto& most = limit(&Limits::max_opset); most && opset_ > *most) {
        return {Cause::opset, fmt::format("the opset must be at most {}", *most), fmt::format("opset {}", opset_)};
      }
    }
    if (std::optional<std::string> why = why_not_at_opset(*node_, opset_)) return {Cause::opset, *std::move(why)};
    return {};
  }

  [[nodiscard]] Legality bodies() const {
    if (node_->bodies().empty() || limit(&Limits::bodies) != false) return {};
    return {Cause::op, "the target has no control flow"};
  }

  [[nodiscard]] Legality dtypes() const {
    const auto& allowed = limit(&Limits::dtypes);
    if (!allowed) return {};
    const Value* value = find_tensor([&](const Value& tensor) {
      return !tensor.type.opaque.empty() || std::ranges::find(*allowed, tensor.dtype()) == allowed->end();
    });
    if (!value) return {};
    const bool unknown = value->type.opaque.empty() && value->dtype() == DType::undefined;
    return {unknown ? Cause::unknown : Cause::dtype, "tensors must be " + dtypes_text(*allowed), type_text(*value)};
  }

  [[nodiscard]] Legality shapes() const {
    const bool open_batch = limit(&Limits::dynamic_batch) == true;
    const auto is_dynamic = [&](const Value& value) { return !is_static_from(value.type, open_batch ? 1 : 0); };
    if (const Value* value = limit(&Limits::static_shapes) == true ? find_tensor(is_dynamic) : nullptr) {
      return {Cause::dynamic_shape, open_batch ? "only the batch size may be dynamic" : "shapes must be static",
              type_text(*value)};
    }
    const auto is_zero = [](int64_t size) { return size == 0; };
    if (const Value* value = limit(&Limits::empty_tensors) == false ? find_dimension(is_zero) : nullptr) {
      return {Cause::constraint, "tensors must not be empty", type_text(*value)};
    }
    return {};
  }

  Truth holds(const Requirement& requirement, Strings* found) const {
    const auto truth_of = [&](const std::optional<Formula>& formula, bool if_absent) -> Truth {
      if (!formula) return if_absent;
      return language::evaluate(formula->compiled(rules_->parameters), *node_, opset_, found).truth();
    };
    const Truth applies = truth_of(requirement.when, true);
    if (applies == false) return true;
    return language::either(language::negated(applies), truth_of(requirement.that, false));
  }

  [[nodiscard]] Legality explain(const Requirement& requirement, Cause cause) const {
    Strings found;
    holds(requirement, &found);
    constexpr size_t most = 5;
    if (found.size() > most) found.erase(found.begin(), found.end() - most);
    return {cause, requirement.why, join(found, ", ")};
  }

  /// A definite fault says more than an undecided requirement, so it goes first.
  [[nodiscard]] Legality requirements() const {
    const Requirement* undecided = nullptr;
    for (const OpRules* source : {own_, &rules_->shared}) {
      for (const Requirement& requirement : source->requirements) {
        const Truth met = holds(requirement, nullptr);
        if (met == false) return explain(requirement, requirement.cause);
        if (!met && !undecided) undecided = &requirement;
      }
    }
    return undecided ? explain(*undecided, Cause::unknown) : Legality{};
  }

  [[nodiscard]] Legality rank() const {
    const auto& most = limit(&Limits::max_rank);
    if (!most) return {};
    const auto fault = [&](Cause cause, const Value& value) {
      return Legality{cause, fmt::format("the rank must be at most {}", *most), type_text(value)};
    };
    const auto unranked = [](const Value& value) { return value.type.opaque.empty() && !value.type.shape; };
    if (const Value* value = find_tensor(unranked)) return fault(Cause::unknown, *value);
    const auto too_high = [&](const Value* value) { return value && value->rank().value_or(0) > *most; };
    for (const auto* values : {&node_->inputs(), &node_->outputs()}) {
      if (const auto value = std::ranges::find_if(*values, too_high); value != values->end()) {
        return takes_any_rank() ? Legality{} : fault(Cause::rank, **value);
      }
    }
    return {};
  }

  [[nodiscard]] bool takes_any_rank() const {
    const auto& when = own_->any_rank_when ? own_->any_rank_when : rules_->shared.any_rank_when;
    return when && language::evaluate(when->compiled(rules_->parameters), *node_, opset_).truth() == true;
  }

  [[nodiscard]] Legality size() const {
    const auto& most = limit(&Limits::max_dimension);
    const Value* value = most ? find_dimension([&](int64_t size) { return size > *most; }) : nullptr;
    if (!value) return {};
    return {Cause::size, fmt::format("no dimension may exceed {}", *most), type_text(*value)};
  }

  /// The fault is `differs`, since parting the node from its producers removes it.
  [[nodiscard]] Legality fusions() const {
    for (const Fusion* fusion : node_->output() ? std::span(rules_->fusions) : std::span<const Fusion* const>()) {
      const std::optional<FusedNode> fused = fusion->match(*node_, opset_);
      if (!fused) continue;
      Graph graph;
      Legality fault = fused->difference.empty() ? rules_->check(fused->add_to(graph), opset_)
                                                 : Legality{Cause::differs, std::string(fused->difference)};
      if (fault.legal()) continue;
      return {Cause::differs, fmt::format("the runtime fuses it into one {}, and then {}", fused->op, fault.need),
              std::move(fault.found)};
    }
    return {};
  }

  const NodeRules* rules_;
  const OpRules* own_;
  const Node* node_;
  int opset_;
};

void compile_all(const OpRules& rules, const language::Parameters& parameters) {
  const auto compile = [&](const std::optional<Formula>& formula) {
    if (formula) static_cast<void>(formula->compiled(parameters));
  };
  compile(rules.cost);
  compile(rules.any_rank_when);
  for (const Requirement& requirement : rules.requirements) {
    compile(requirement.when);
    compile(requirement.that);
  }
}

/// Requirements see canonical nodes, in which a deprecated operator has become its successor.
std::string_view canonical_op(std::string_view op) {
  const OpId successor = op_table()[OpId::known(op).value_or(OpId())].history.successor;
  return successor ? std::string_view(successor.name()) : op;
}

}  // namespace

bool is_static_from(const Type& type, int first_axis) {
  return type.shape && std::ranges::all_of(*type.shape | std::views::drop(first_axis), &Dim::is_static);
}

Formula::Formula(std::string source, std::string place, std::string op, language::Sort sort)
    : state_(std::make_shared<State>(std::move(source), std::move(place), std::move(op), sort)) {}

const language::Expression& Formula::compiled(const language::Parameters& parameters) const {
  const std::scoped_lock lock(state_->compiling);
  if (state_->expression) return *state_->expression;
  try {
    language::Expression expression = language::parse_expression(state_->source);
    language::resolve(expression, canonical_op(state_->op), parameters, state_->sort);
    return state_->expression.emplace(std::move(expression));
  } catch (const Error& error) {
    constexpr size_t shown = 100;
    const std::string excerpt = state_->source.substr(0, shown) + (state_->source.size() > shown ? "..." : "");
    fail("{}: in \"{}\": {}", state_->place, printable(excerpt), error.what());
  }
}

void NodeRules::validate() const {
  compile_all(shared, parameters);
  for (const auto& entry : ops) compile_all(entry.second, parameters);
}

Legality NodeRules::check(const Node& node, int opset) const {
  const std::string op = op_at_opset(node, opset).name();
  const auto entry = ops.find(op);
  if (entry != ops.end()) {
    if (!entry->second.refusal.empty()) return {Cause::op, entry->second.refusal};
    return Examination(*this, entry->second, node, opset).legality();
  }
  if (unlisted_refusal.empty()) return Examination(*this, {}, node, opset).legality();
  if (const auto newer = ops.find(node.op.name()); newer != ops.end() && newer->second.refusal.empty()) {
    return {Cause::opset, fmt::format("at opset {} it is {}, and {}", opset, op, unlisted_refusal)};
  }
  return {Cause::op, unlisted_refusal};
}

double NodeRules::cost_factor(const Node& node, int opset) const {
  const auto entry = ops.find(node.op.name());
  const auto& cost = entry != ops.end() && entry->second.cost ? entry->second.cost : shared.cost;
  if (!cost) return 1;
  // The legalizer ends only if every node costs something.
  const double factor = language::evaluate(cost->compiled(parameters), node, opset).number;
  return std::isfinite(factor) && factor > 0 ? factor : 1;
}

std::string dtypes_text(const std::vector<DType>& dtypes) {
  std::string text;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    if (i > 0) text += i + 1 == dtypes.size() ? " or " : ", ";
    text += dtype_name(dtypes[i]);
  }
  return text;
}

}  // namespace onnxfit
