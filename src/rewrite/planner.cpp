#include "rewrite/planner.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>
#include <utility>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "graph/copy.hpp"
#include "graph/op_traits.hpp"
#include "graph/schema.hpp"
#include "rewrite/cost.hpp"
#include "rewrite/likeness.hpp"
#include "rewrite/separate.hpp"
#include "target/node_rules.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

/// Forms that one search may unfold to find a plan, by how many searches for kin have failed in a row.
constexpr std::array<size_t, 9> budgets = {600, 600, 30, 30, 8, 8, 8, 8, 1};
/// So many nodes, built in vain, count as a failure for every kin. That bounds the time to refuse a hopeless model.
constexpr size_t nodes_per_failure = 25'000;
/// Further ones, to improve on a plan.
constexpr size_t polishing_budget = 24;
/// Or on one that leaves a Cast, which mostly cannot be avoided.
constexpr size_t mending_budget = 48;
/// How much dearer than its kin's a plan may be, for the node's size, and still be taken without a search.
constexpr double kin_tolerance = 1.2;
/// So many nodes in patches use up as much of a budget as one form does, up to a most for each round.
constexpr size_t nodes_per_form = 40;
constexpr size_t dearest_round = 100;
constexpr size_t wide_plan = 12;
constexpr int longest_chain = 16;

/// Makes every step cost something, so that no plan is its own part.
constexpr double step_cost = 1;
/// An approximate rule is used where it is the only way, or this many times cheaper.
constexpr double approximation_factor = 4;
/// A Cast that fails to cancel splits the model, so any plan without one is better.
constexpr double hopeful_cast_cost = 1e12;
constexpr double host_node_cost = 1e18;
constexpr double most_host_nodes = 4;

size_t index(Leeway leeway) { return static_cast<size_t>(leeway); }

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

/// Other faults are cured first, and the cure's parts can still be reshaped. That order saves most of a search.
bool may_gain_by_reshaping(const Node& node, const Verdict& verdict) {
  using Cause = Verdict::Cause;
  if (verdict.cause != Cause::op) return verdict.cause != Cause::dtype && verdict.cause != Cause::dynamic_shape;
  // Once it works on an image, a missing reduction may become a pool, and arithmetic with a constant a Conv.
  if (!is_broadcasting(node)) return !is_unary_elementwise(node);
  return node.output()->dtype() != DType::boolean &&
         std::ranges::any_of(node.inputs(), [](const Value* input) { return input && input->known; });
}

}  // namespace

bool is_adapter(const Node& node, const Verdict& verdict) {
  using Cause = Verdict::Cause;
  if (node.op == "Cast") return !verdict.legal();
  return is_view(node) && (verdict.cause == Cause::rank || verdict.cause == Cause::size);
}

Planner::Planner(const Rulebook& rules, Target target, int opset)
    : rules_(&rules),
      target_(std::move(target)),
      opset_(opset),
      first_static_axis_(target_.profile().first_static_axis()) {}

Verdict Planner::judge(const Node& node) const {
  Verdict verdict = target_.judge(node, opset_);
  return is_separable(node, verdict, target_, opset_) ? Verdict() : std::move(verdict);
}

Planner::Form& Planner::form_of(const Node& node, const Verdict& verdict, const std::shared_ptr<const Patch>& home) {
  // No signature covers a body, so such a form is never shared.
  std::string key = signature(node, verdict);
  if (!node.bodies().empty()) key += std::to_string(forms_.size());
  Form*& known = by_signature_[std::move(key)];
  if (known) return *known;

  Form& form = *(known = &forms_.emplace_back());
  form.dead_end = dead_end(node, verdict);
  if (form.dead_end.empty()) form.specimen = home ? std::shared_ptr<const Node>(home, &node) : detach(node);
  form.op = node.op;
  form.verdict = verdict;
  form.own_cost = node_cost(node);
  met_opset_limits_ |= verdict.cause == Verdict::Cause::opset;
  const double as_adapter =
      is_adapter(node, verdict) ? (is_view(node) ? form.own_cost : hopeful_cast_cost) : impossible;
  form.cost_as_it_is = {impossible, as_adapter, std::min(as_adapter, is_heavy(node) ? impossible : host_node_cost)};
  for (size_t i = 0; i < form.best.size(); ++i) form.best.at(i).cost = form.cost_as_it_is.at(i);
  return form;
}

/// Lowering keeps a result's type, so some faults outlive every rule. Only a body may hide better facts.
std::string Planner::dead_end(const Node& node, const Verdict& verdict) const {
  if (!node.bodies().empty() || !node.is_output_used(0) || !newest_schema(node.op)) return {};
  const Type& result = node.output()->type;
  if (!result.opaque.empty()) return {};
  if (result.dtype == DType::undefined && verdict.cause == Verdict::Cause::unknown) return "its type must be known";
  const bool is_too_dynamic = first_static_axis_ && !is_static_from(result, *first_static_axis_);
  return is_too_dynamic ? "its result has a dynamic size, which the target takes nowhere" : "";
}

Planner::Step Planner::step_for(const Rule& rule, const std::shared_ptr<const Patch>& patch) {
  Step step{.rule = &rule, .legal_cost = step_cost};
  std::unordered_map<Form*, size_t> positions;
  std::vector<Node*> nodes = patch->graph.nodes();
  nodes_built_ += nodes.size();
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node* made = nodes[i];
    const Verdict verdict = judge(*made);
    if (verdict.legal()) {
      // An illegal node's own plan covers its bodies; counting them here too would double the forms at each level.
      for (const Body& body : made->bodies()) std::ranges::copy(body.graph->nodes(), std::back_inserter(nodes));
      step.legal_cost += node_cost(*made) * target_.cost_factor(*made);
      continue;
    }
    // A node in a body reads the values around it, which a rule must not see as its own graph's.
    Form* part = &form_of(*made, verdict, made->graph().owner() ? nullptr : patch);
    const size_t position = positions.try_emplace(part, step.forms.size()).first->second;
    if (position == step.forms.size()) step.forms.emplace_back(part, 0);
    step.forms[position].second += 1;
  }
  return step;
}

void Planner::try_rule(Form& form, const Rule& rule) {
  if (std::ranges::count(form.steps, &rule, &Step::rule) > 0) return;
  Attempt result = attempt(rule, *form.specimen);
  if (result.patch) {
    form.steps.push_back(step_for(rule, std::move(result.patch)));
  } else if (rule.roots != "*") {
    form.steps.push_back({.rule = &rule, .declined = std::move(result.reason), .legal_cost = impossible});
  }
}

Planner::Kin& Planner::kin_of(Form& form) {
  if (!form.kin) form.kin = &kin_[kinship(*form.specimen, form.verdict)];
  return *form.kin;
}

void Planner::unfold(Form& form) {
  checkpoint();
  kin_of(form);
  const bool reshape = may_gain_by_reshaping(*form.specimen, form.verdict);
  for (const Rule* rule : rules_->find(Rule::Kind::lowering, form.op)) {
    if (reshape || !rule->only_reshapes) try_rule(form, *rule);
  }
  form.specimen.reset();
}

/// Breadth first, which also sets each form's depth.
std::vector<Planner::Form*> Planner::reachable(Form& root) {
  root.visit = ++visits_;
  root.depth = 0;
  std::vector<Form*> forms = {&root};
  for (size_t i = 0; i < forms.size(); ++i) {
    for (const Step& step : forms[i]->steps) {
      for (const auto& [part, count] : step.forms) {
        if (std::exchange(part->visit, visits_) == visits_) continue;
        part->depth = forms[i]->depth + 1;
        forms.push_back(part);
      }
    }
  }
  return forms;
}

namespace {

template <typename Step, typename PartCost>
double cost_of(const Step& step, const PartCost& part_cost) {
  double total = step.legal_cost;
  for (const auto& [part, count] : step.forms) total += count * part_cost(*part);
  // Next to a large penalty the step's own cost would round away.
  total *= step.rule->accuracy == Accuracy::approximate ? approximation_factor : 1 + 0x1p-50;
  return total;
}

}  // namespace

void Planner::relax(const std::vector<Form*>& forms, Leeway leeway) {
  const auto proven = [&](const Form& form) { return form.best.at(index(leeway)).cost; };
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t i = forms.size(); i-- > 0;) {
      for (const Step& step : forms[i]->steps) {
        const double cost = cost_of(step, proven);
        if (cost >= proven(*forms[i])) continue;
        forms[i]->best.at(index(leeway)) = {cost, step.rule};
        changed = true;
      }
    }
  }
}

/// The forms still to unfold in the plan that looks cheapest, if each costs about as much as its node.
std::vector<Planner::Form*> Planner::most_promising(Form& root, const std::vector<Form*>& forms, Leeway leeway) {
  // Until there is a plan, depth counts against a form, or cheap dead ends would take the whole budget.
  const double growth = root.best.at(index(leeway)).rule ? 1 : 1.6;
  for (Form* form : forms) {
    form->hope = form->best.at(index(leeway)).cost;
    form->hoped_step = nullptr;
    if (form->specimen && form->depth < longest_chain) {
      form->hope = std::min(form->hope, form->own_cost * std::pow(growth, form->depth));
    }
  }
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t i = forms.size(); i-- > 0;) {
      for (const Step& step : forms[i]->steps) {
        const double cost = cost_of(step, [](const Form& part) { return part.hope; });
        if (cost >= forms[i]->hope) continue;
        forms[i]->hope = cost;
        forms[i]->hoped_step = &step;
        changed = true;
      }
    }
  }
  root.visit = ++visits_;
  std::vector<Form*> plan = {&root};
  std::vector<Form*> folded;
  for (size_t i = 0; i < plan.size(); ++i) {
    if (plan[i]->specimen && plan[i]->hope < plan[i]->best.at(index(leeway)).cost) folded.push_back(plan[i]);
    if (!plan[i]->hoped_step) continue;
    for (const auto& [part, count] : plan[i]->hoped_step->forms) {
      if (std::exchange(part->visit, visits_) != visits_) plan.push_back(part);
    }
  }
  return folded;
}

/// Tries just the rules that suited kin. True if that gives a plan about as good as theirs.
bool Planner::follow_kin(Form& root, Leeway leeway) {
  const Kin::Lesson& lesson = kin_of(root).lessons.at(index(leeway));
  if (!root.specimen || !lesson.rule) return false;
  root.visit = ++visits_;
  root.depth = 0;
  std::vector<Form*> forms = {&root};
  for (size_t i = 0; i < forms.size(); ++i) {
    Form& form = *forms[i];
    const Rule* rule = form.specimen ? kin_of(form).lessons.at(index(leeway)).rule : form.best.at(index(leeway)).rule;
    if (!rule || form.depth >= longest_chain) continue;
    if (form.specimen) try_rule(form, *rule);
    const auto step = std::ranges::find(form.steps, rule, &Step::rule);
    if (step == form.steps.end()) continue;
    for (const auto& [part, count] : step->forms) {
      if (std::exchange(part->visit, visits_) == visits_) continue;
      part->depth = form.depth + 1;
      forms.push_back(part);
    }
  }
  relax(forms, leeway);
  return root.best.at(index(leeway)).cost <= kin_tolerance * lesson.growth * root.own_cost;
}

void Planner::teach_kin(Form& root, Leeway leeway) {
  root.visit = ++visits_;
  std::vector<Form*> forms = {&root};
  for (size_t i = 0; i < forms.size(); ++i) {
    const Plan& best = forms[i]->best.at(index(leeway));
    if (!best.rule) continue;
    forms[i]->kin->lessons.at(index(leeway)) = {.rule = best.rule, .growth = best.cost / forms[i]->own_cost};
    for (const auto& [part, count] : std::ranges::find(forms[i]->steps, best.rule, &Step::rule)->forms) {
      if (std::exchange(part->visit, visits_) != visits_) forms.push_back(part);
    }
  }
}

/// Unfolds `next`. Of a wide plan, such as a Slice for each channel, one part of each kin is enough: the others follow
/// it.
void Planner::advance(const std::vector<Form*>& next, const std::vector<Form*>& known, Leeway leeway) {
  if (next.size() < wide_plan) {
    for (Form* form : next) unfold(*form);
    return;
  }
  for (Form* form : known) {
    if (form->best.at(index(leeway)).rule && !form->kin->lessons.at(index(leeway)).rule) teach_kin(*form, leeway);
  }
  std::unordered_set<const Kin*> sampled;
  for (Form* form : next) {
    if (sampled.insert(&kin_of(*form)).second) {
      unfold(*form);
    } else if (!form->best.at(index(leeway)).rule) {
      follow_kin(*form, leeway);
    }
  }
}

size_t Planner::budget_after(size_t failures) const {
  return budgets.at(std::min(std::max(failures, nodes_wasted_ / nodes_per_failure), budgets.size() - 1));
}

void Planner::search(Form& root, Leeway leeway) {
  if (std::exchange(root.searched.at(index(leeway)), true) || !root.dead_end.empty()) return;
  if (follow_kin(root, leeway)) return;
  const Plan& best = root.best.at(index(leeway));
  size_t& failures = kin_of(root).lessons.at(index(leeway)).failures;
  size_t budget = budget_after(failures);
  const size_t built_at_start = nodes_built_;
  for (size_t unfolded = 0;;) {
    const std::vector<Form*> forms = reachable(root);
    relax(forms, leeway);
    if (best.cost < hopeful_cast_cost) budget = std::min(budget, unfolded + polishing_budget);
    if (best.rule && best.cost < host_node_cost) budget = std::min(budget, unfolded + mending_budget);
    const std::vector<Form*> next = unfolded < budget ? most_promising(root, forms, leeway) : std::vector<Form*>();
    if (next.empty()) break;
    const size_t built_before = nodes_built_;
    advance(next, forms, leeway);
    // A plan with many parts needs them all, so a round costs little more than one form.
    unfolded += std::min<size_t>(next.size(), 3);
    // The first round may have to unroll. Later ones pay for large patches, or failing could take minutes.
    if (forms.size() > 1) unfolded += std::min((nodes_built_ - built_before) / nodes_per_form, dearest_round);
  }
  if (!best.rule) nodes_wasted_ += nodes_built_ - built_at_start;
  ++failures;  // Unless there is a plan, whose lesson replaces this one.
  teach_kin(root, leeway);
}

Planner::Plan Planner::plan(const Node& node, const Verdict& verdict, Leeway leeway) {
  if (verdict.legal()) return {.cost = node_cost(node) * target_.cost_factor(node)};
  Form& form = form_of(node, verdict);
  search(form, leeway);
  const Plan& best = form.best.at(index(leeway));
  return best.cost < host_node_cost * (most_host_nodes + 1) ? best : Plan();
}

void Planner::reject(const Node& node, const Verdict& verdict, const Rule& rule, std::string reason) {
  Form& form = form_of(node, verdict);
  const auto step = std::ranges::find(form.steps, &rule, &Step::rule);
  if (step == form.steps.end()) return;
  *step = {.rule = &rule, .declined = std::move(reason), .legal_cost = impossible};
  // Any plan may have counted on that step.
  for (Form& other : forms_) {
    other.searched = {};
    for (size_t i = 0; i < other.best.size(); ++i) other.best.at(i) = {.cost = other.cost_as_it_is.at(i)};
  }
}

std::vector<Obstacle::Route> Planner::routes(const Node& node, const Verdict& verdict) {
  Form& form = form_of(node, verdict);
  if (!form.dead_end.empty()) return {{"any rule", form.dead_end}};
  if (form.specimen) unfold(form);
  std::vector<Obstacle::Route> tried;
  for (const Step& step : form.steps) {
    std::map<std::string, Strings> ops_by_need;
    for (const auto& [part, count] : step.forms) {
      if (part->best.at(index(Leeway::none)).cost != impossible) continue;
      Strings& ops = ops_by_need[part->verdict.need];
      if (std::ranges::find(ops, part->op) == ops.end()) ops.push_back(part->op);
    }
    Strings blockers;
    for (const auto& [need, ops] : ops_by_need)
      blockers.push_back(fmt::format("{} ({})", printable(join(ops, ", ")), need));
    if (blockers.size() > 3) blockers.resize(3);
    const std::string blocked_by = blockers.empty() ? step.declined : "needs " + join(blockers, ", ");
    if (!blocked_by.empty()) tried.push_back({std::string(step.rule->name), blocked_by});
  }
  // Routes that got somewhere say the most.
  std::ranges::stable_partition(tried,
                                [](const Obstacle::Route& route) { return route.blocked_by.starts_with("needs "); });
  return tried;
}

}  // namespace onnxfit
