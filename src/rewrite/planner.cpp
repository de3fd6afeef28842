#include "rewrite/planner.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "graph/copy.hpp"
#include "graph/op_traits.hpp"
#include "rewrite/cost.hpp"
#include "rewrite/separate.hpp"

namespace onnxfit {
namespace {

// Forms that one search may unfold: to find a plan, to do so where like searches failed, and to improve on one.
constexpr size_t full_budget = 600;
constexpr size_t doubtful_budget = 30;
constexpr size_t polishing_budget = 24;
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

void append_facts(std::string& key, const Value& value) {
  key += static_cast<char>(value.dtype());
  key += value.type.opaque;
  if (!value.type.shape) return;
  for (const Dim& size : *value.type.shape) key += size.key() + ',';
  key += ';';
}

/// All that a lowering rule may read, except for the elements of large constants.
std::string signature(const Node& node, const Verdict& verdict) {
  std::string key = node.op + '\n' + verdict.need + '\n' + node.attributes.key();
  std::unordered_map<const Value*, size_t> first_slots;
  for (const Value* input : node.inputs()) {
    key += '(';
    if (!input) continue;
    append_facts(key, *input);
    if (input->known) {
      key += input->known->is_small() || !is_float(input->dtype()) ? input->known->key() : "weights";
      continue;
    }
    key += std::to_string(first_slots.emplace(input, first_slots.size()).first->second);
    for (const Dim& size : input->contents.value_or(Shape())) key += ',' + size.key();
    if (input->range != Range())
      key += fmt::format("[{},{},{}]", input->range.low, input->range.high, input->range.whole);
  }
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) key += node.is_output_used(slot) ? '+' : '-';
  return key;
}

std::unique_ptr<Patch> detach(const Node& node) {
  auto specimen = std::make_unique<Patch>();
  Builder builder(*specimen, node);
  Copier copier(specimen->graph,
                [&](const Value& value) -> Value& { return builder.use(const_cast<Value*>(&value)).value(); });
  const Node& copy = copier.copy(node);
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (node.is_output_used(slot)) specimen->graph.add_output(*copy.output(slot));
  }
  specimen->sources.clear();
  return specimen;
}

}  // namespace

bool is_adapter(const Node& node, const Verdict& verdict) {
  using Cause = Verdict::Cause;
  if (node.op == "Cast") return !verdict.legal();
  return is_view(node) && (verdict.cause == Cause::rank || verdict.cause == Cause::size);
}

Planner::Planner(const Rulebook& rules, Target target, int opset)
    : rules_(&rules), target_(std::move(target)), opset_(opset) {}

Verdict Planner::judge(const Node& node) const {
  Verdict verdict = target_.judge(node, opset_);
  return is_separable(node, verdict, target_, opset_) ? Verdict() : std::move(verdict);
}

Planner::Form& Planner::form_of(const Node& node, const Verdict& verdict) {
  // No signature covers a body, so such a form is never shared.
  std::string key = signature(node, verdict);
  if (!node.bodies().empty()) key += std::to_string(forms_.size());
  Form*& known = by_signature_[key];
  if (known) return *known;

  Form& form = *(known = &forms_.emplace_back());
  form.specimen = detach(node);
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

void Planner::unfold(Form& form) {
  checkpoint();
  const std::unique_ptr<Patch> specimen = std::move(form.specimen);
  const Node& node = *specimen->graph.nodes().front();
  for (const Rule* rule : rules_->find(Rule::Kind::lowering, node.op)) {
    Attempt result = attempt(*rule, node);
    if (!result.patch && rule->roots == "*") continue;
    Step step{.rule = rule, .declined = std::move(result.reason), .legal_cost = result.patch ? step_cost : impossible};
    std::vector<Node*> nodes = result.patch ? result.patch->graph.nodes() : std::vector<Node*>();
    for (size_t i = 0; i < nodes.size(); ++i) {
      const Node* made = nodes[i];
      const Verdict verdict = judge(*made);
      if (verdict.legal()) {
        // An illegal node's own plan covers its bodies; counting them here too would double the forms at each level.
        for (const Body& body : made->bodies()) std::ranges::copy(body.graph->nodes(), std::back_inserter(nodes));
        step.legal_cost += node_cost(*made) * target_.cost_factor(*made);
        continue;
      }
      Form* part = &form_of(*made, verdict);
      const auto found = std::ranges::find(step.forms, part, &std::pair<Form*, double>::first);
      (found == step.forms.end() ? step.forms.emplace_back(part, 0) : *found).second += 1;
    }
    form.steps.push_back(std::move(step));
  }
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

void Planner::search(Form& root, Leeway leeway) {
  if (std::exchange(root.searched.at(index(leeway)), true)) return;
  int& failures = exhausted_[root.op + '\n' + root.verdict.need];
  size_t budget = failures > 1 ? doubtful_budget : full_budget;
  for (size_t unfolded = 0;;) {
    const std::vector<Form*> forms = reachable(root);
    relax(forms, leeway);
    const bool settled = root.best.at(index(leeway)).cost < hopeful_cast_cost;
    if (settled) budget = std::min(budget, unfolded + polishing_budget);
    if (unfolded >= budget) {
      failures += settled ? 0 : 1;
      return;
    }
    const std::vector<Form*> next = most_promising(root, forms, leeway);
    if (next.empty()) return;
    for (Form* form : next) unfold(*form);
    // A plan with many parts needs them all, so a round costs little more than one form.
    unfolded += std::min<size_t>(next.size(), 3);
  }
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
