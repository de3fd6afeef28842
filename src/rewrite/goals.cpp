#include "rewrite/goals.hpp"

#include <algorithm>
#include <cmath>

#include "ir/copy.hpp"
#include "ir/schema.hpp"
#include "ops/traits.hpp"
#include "rewrite/cost.hpp"
#include "rewrite/separate.hpp"
#include "target/node_rules.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

/// Some tens of megabytes.
constexpr size_t most_work_held = 40'000;
/// What a goal and its steps hold, in nodes.
constexpr size_t work_held_per_goal = 2;
constexpr size_t table_bytes_per_node = 2048;
/// Where a rule makes so many nodes of one shape class, such as a Slice for each channel, one stands for all.
constexpr size_t many_alike = 12;
/// Larger operands of arithmetic are told apart by identity, so that they stay on disk.
constexpr int64_t most_elements_read = 4096;

size_t table_work(const Value* value) {
  const bool is_table = value && value->known && (value->dtype() == DType::int64 || value->dtype() == DType::int32);
  return is_table ? value->known->byte_size() / table_bytes_per_node : 0;
}

/// Rules for arithmetic read their constants and compute new ones, which may be as large as the result.
size_t constant_work(const Node& node, const Value* value) {
  if (const size_t work = table_work(value); work > 0) return work;
  return value && value->known && is_broadcasting(node) ? value->known->byte_size() / (4 * table_bytes_per_node) : 0;
}

/// The kinds of number in a constant, as rules for arithmetic ask: zeros, fractions, infinities and so on.
std::string kinds_of_element(const Tensor& tensor) {
  if (tensor.size() > most_elements_read) return tensor.key();
  std::string kinds(7, '0');
  for (const double element : tensor.doubles()) {
    const double size = std::abs(element);
    const bool is_extreme = size > highest_value(tensor.dtype()) / 4 || size * highest_value(tensor.dtype()) < 4;
    kinds[std::isnan(size) ? 0 : std::isinf(size) ? 1 : size == 0 ? 2 : is_extreme ? 3 : 4] = '1';
    if (element < 0) kinds[5] = '1';
    if (element != std::floor(element)) kinds[6] = '1';
  }
  return kinds;
}

std::string with_tolerance(std::string key, double tolerance) {
  key += static_cast<char>(tolerance > 0 ? -std::ilogb(tolerance) : 0);
  return key;
}

/// Other faults are fixed first, and the parts can still be reshaped. That order saves most of a search.
bool may_gain_by_reshaping(const Node& node, const Legality& legality) {
  using Cause = Legality::Cause;
  if (legality.cause != Cause::op) return legality.cause != Cause::dtype && legality.cause != Cause::dynamic_shape;
  // Once it works on an image, a missing reduction may become a pool, and arithmetic with a constant a Conv.
  if (!is_broadcasting(node)) return !is_unary_elementwise(node);
  return node.output()->dtype() != DType::boolean &&
         std::ranges::any_of(node.inputs(), [](const Value* input) { return input && input->known; });
}

struct Part {
  const Node* node = nullptr;
  Legality legality;
  double tolerance = 0;
  double count = 1;

  [[nodiscard]] IllegalNode illegal() const { return {*node, legality, tolerance}; }
};

/// Lets the most expensive of many parts of one shape class stand for them all.
void merge_alike(std::vector<Part>& parts) {
  if (parts.size() < many_alike) return;
  std::unordered_map<std::string, std::vector<Part*>> classes;
  for (Part& part : parts) classes[part.illegal().coarse_key()].push_back(&part);
  for (const auto& [key, members] : classes) {
    if (members.size() < many_alike) continue;
    Part* kept = std::ranges::max(members, {}, [](const Part* part) { return node_cost(*part->node); });
    for (Part* member : members) member->count = member == kept ? static_cast<double>(members.size()) : 0;
  }
  std::erase_if(parts, [](const Part& part) { return part.count == 0; });
}

}  // namespace

bool is_adapter(const Node& node, const Legality& legality) {
  using Cause = Legality::Cause;
  if (has_all(node, Trait::cast | Trait::unary)) return !legality.legal();
  return is_view(node) && (legality.cause == Cause::rank || legality.cause == Cause::size);
}

std::string IllegalNode::exact_key() const {
  std::string key = with_tolerance(signature(node, legality), tolerance);
  for (const Value* input : node.inputs()) {
    const bool is_weights = input && input->known && is_float(input->dtype()) && !input->known->is_small();
    if (is_weights && is_broadcasting(node)) key += kinds_of_element(*input->known);
  }
  return key;
}

std::string IllegalNode::coarse_key() const { return with_tolerance(coarse_key_of(node, legality), tolerance); }

std::shared_ptr<const Node> detach(const Node& node) {
  const auto patch = std::make_shared<Patch>();
  Builder builder(*patch, node);
  Copier copier(patch->graph,
                [&](const Value& value) -> Value& { return builder.use(const_cast<Value*>(&value)).value(); });
  const Node& copy = copier.copy(node);
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (node.is_output_used(slot)) patch->graph.add_output(*copy.output(slot));
  }
  return {patch, &copy};
}

Goals::Goals(const Rulebook& rules, Target target, int opset)
    : rules_(&rules),
      target_(std::move(target)),
      opset_(opset),
      first_static_axis_(target_.profile().first_static_axis()) {}

Legality Goals::check(const Node& node) const {
  Legality legality = target_.check(node, opset_);
  return is_separable(node, legality, target_, opset_) ? Legality() : std::move(legality);
}

Goal& Goals::find(const IllegalNode& illegal, const std::shared_ptr<const Patch>& home) {
  const Node& node = illegal.node;
  std::string key = node.bodies().empty() ? illegal.exact_key() : "";
  if (const auto known = by_key_.find(key); known != by_key_.end()) return *known->second;

  Goal& goal = goals_.emplace_back();
  goal.key = std::move(key);
  if (!goal.key.empty()) by_key_.emplace(goal.key, &goal);
  goal.representative = home ? std::shared_ptr<const Node>(home, &node) : detach(node);
  goal.legality = illegal.legality;
  goal.tolerance = illegal.tolerance;
  goal.own_cost = node_cost(node);
  goal.dead_end = dead_end(node, illegal.legality);
  for (const Value* input : node.inputs()) {
    goal.work_to_read += constant_work(node, input);
    goal.table_work += table_work(input);
  }
  return goal;
}

/// Lowering keeps a result's type, so some faults outlive every rule. Only a body may hide better facts.
std::string Goals::dead_end(const Node& node, const Legality& legality) const {
  if (!node.bodies().empty() || !node.is_output_used(0) || !newest_schema(node.op)) return {};
  const Type& result = node.output()->type;
  if (!result.opaque.empty()) return {};
  if (result.dtype == DType::undefined && legality.cause == Legality::Cause::unknown) return "its type must be known";
  const bool is_too_dynamic = first_static_axis_ && !is_static_from(result, *first_static_axis_);
  return is_too_dynamic ? "its result has a dynamic size, which the target takes nowhere" : "";
}

std::vector<const Rule*> Goals::rules_for(const Goal& goal) const {
  std::vector<const Rule*> rules = rules_->find(Rule::Kind::lowering, goal.representative->op);
  if (!may_gain_by_reshaping(*goal.representative, goal.legality)) {
    std::erase_if(rules, [](const Rule* rule) { return rule->only_reshapes; });
  }
  return rules;
}

const Step& Goals::step(Goal& goal, const Rule& rule) {
  const auto known = std::ranges::find(goal.steps, &rule, &Step::rule);
  if (known != goal.steps.end()) return **known;

  Step& step = *goal.steps.emplace_back(std::make_unique<Step>());
  step.rule = &rule;
  step.work = 1 + goal.work_to_read;
  Attempt result = attempt(rule, *goal.representative);
  if (!result.patch) {
    step.reason = std::move(result.reason);
  } else if (!rules_->allows(rule, goal.tolerance)) {
    step.reason =
        fmt::format("its error of {:g} may be all of a small value here; --approximate allows it", rule.absolute_error);
  } else {
    step.applies = true;
    add_parts(step, std::move(result.patch), goal);
  }
  return step;
}

void Goals::add_parts(Step& step, const std::shared_ptr<const Patch>& patch, const Goal& whole) {
  const Node& node = *whole.representative;
  std::vector<Node*> nodes = patch->graph.nodes();
  std::vector<Part> parts;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node* made = nodes[i];
    Legality legality = check(*made);
    if (!legality.legal()) {
      parts.push_back({made, std::move(legality), absolute_tolerance(*made, whole.tolerance)});
      continue;
    }
    // An illegal node's own plan covers its bodies; counting them here too would double the goals at each level.
    for (const Body& body : made->bodies()) std::ranges::copy(body.graph->nodes(), std::back_inserter(nodes));
    step.legal_cost += node_cost(*made) * target_.cost_factor(*made);
  }
  size_t for_constants = 0;
  for (const Value* constant : patch->graph.constants()) for_constants += constant_work(node, constant);
  step.work += nodes.size() + for_constants;

  merge_alike(parts);
  // A few goals do not keep a large patch alive.
  const bool keeps_patch = nodes.size() <= many_alike * parts.size();
  work_held_ += for_constants + (keeps_patch ? nodes.size() : 0) + (work_held_per_goal * parts.size());
  for (const Part& part : parts) {
    // A node in a body reads the values around it, which a rule must not see as its own graph's.
    Goal* goal = &find(part.illegal(), keeps_patch && !part.node->graph().owner() ? patch : nullptr);
    const auto same = std::ranges::find(step.parts, goal, &std::pair<Goal*, double>::first);
    if (same == step.parts.end()) {
      step.parts.emplace_back(goal, part.count);
    } else {
      same->second += part.count;
    }
  }
}

void Goals::trim() {
  if (work_held_ < most_work_held) return;
  by_key_.clear();
  goals_.clear();
  work_held_ = 0;
}

}  // namespace onnxfit
