#include "rewrite/search.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <utility>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

constexpr double impossible = RewritePlan::impossible;

/// The `Step::work` of one search, beyond the first steps, which may have to unroll.
constexpr size_t most_work = 6'000;
/// One step counts for no more, so that a search can go on after it has unrolled something.
constexpr size_t most_work_per_step = most_work / 4;
/// More for each node in the root's bodies.
constexpr size_t work_per_inner_node = 200;
/// Goals with one fault that a search expands in a row without solving any. Rules that change attributes or shapes
/// never run out of goals, and few of those help where the operator itself is missing.
constexpr size_t tries_per_missing_operator = 12;
constexpr size_t tries_per_requirement = 32;
/// Goals that a search expands while no rule has made a single legal node, as when a requirement holds for none.
constexpr size_t tries_without_legal_node = 12;
/// So much work counts as another try.
constexpr size_t work_per_try = 100;
/// Further goals to expand, to improve on a plan.
constexpr size_t tries_to_improve = 24;
/// Or on one that leaves a Cast, which mostly cannot be avoided.
constexpr size_t tries_to_avoid_cast = 48;
constexpr int longest_chain = 16;
/// Until there is a plan, each level of depth multiplies a goal's estimate, or cheap dead ends would take all the work.
constexpr double growth_per_level = 1.6;

/// Makes every step cost something, so that no plan is its own part.
constexpr double step_cost = 1;
/// An approximate rule is used where it is the only way, or this many times cheaper.
constexpr double approximation_factor = 4;
/// A Cast that fails to cancel splits the model, so any plan without one is better.
constexpr double illegal_cast_cost = 1e12;
constexpr double host_node_cost = 1e18;
constexpr double most_host_nodes = 4;

double cost_as_it_is(const Goal& goal, LegalizeMode mode) {
  const Node& node = *goal.representative;
  if (mode == LegalizeMode::full) return impossible;
  if (is_adapter(node, goal.legality)) return is_view(node) ? goal.own_cost : illegal_cast_cost;
  return mode == LegalizeMode::host && !is_heavy(node) ? host_node_cost : impossible;
}

/// Costs are relaxed until stable, so a cycle of rules stays infinite unless some route leaves it.
class Search {
 public:
  Search(Goals& goals, Goal& root, LegalizeMode mode) : goals_(&goals), mode_(mode), root_(&state_of(root, 0)) {}

  RewritePlan search(std::span<const Rejection> rejections) {
    if (!root_->goal->dead_end.empty()) {
      RewritePlan result = plan();
      result.routes = {{"any rule", root_->goal->dead_end}};
      result.met_opset_limits = lacks_opset(*root_);
      return result;
    }
    expand(*root_, rejections);
    work_limit_ = work_ + most_work;
    for (const Body& body : root_->goal->representative->bodies())
      work_limit_ += work_per_inner_node * body.graph->all_nodes().size();

    size_t last_try = SIZE_MAX;
    for (size_t tries = 0;;) {
      relax();
      if (root_->cost < illegal_cast_cost) last_try = std::min(last_try, tries + tries_to_improve);
      if (root_->best && root_->cost < host_node_cost) last_try = std::min(last_try, tries + tries_to_avoid_cast);
      if (tries >= last_try) break;
      estimate(&Search::is_within_limits);
      const std::vector<State*> next = most_promising();
      if (next.empty()) break;
      for (State* state : next) {
        if (is_within_limits(*state)) expand(*state, {});
      }
      // A plan with many parts needs them all, so a round counts little more than one goal.
      tries += std::min<size_t>(next.size(), 3);
    }
    RewritePlan result = plan();
    if (!result.rule) result.routes = routes(rejections);
    // Where no node was legal, the opset is not what stands in the way.
    result.met_opset_limits = lacks_opset(*root_) || (met_legal_node_ && std::ranges::any_of(states_, lacks_opset));
    result.hopeless = result.cost == impossible && !met_legal_node_ && !result.met_opset_limits;
    return result;
  }

  RewritePlan follow(const RewritePlan& model) {
    // NOLINTNEXTLINE(modernize-loop-convert): the loop adds states.
    for (size_t i = 0; i < states_.size() && work_ < work_limit_; ++i) {
      State& state = states_[i];
      const auto found = model.by_coarse_key.find(state.goal->illegal().coarse_key());
      if (found != model.by_coarse_key.end() && found->second && is_open(state) && state.depth < longest_chain)
        add_edge(state, *found->second);
      if (i == 0) work_limit_ = work_ + most_work;
    }
    relax();
    return plan();
  }

 private:
  struct State;
  struct Edge {
    const Step* step = nullptr;
    double factor = 1;
    std::vector<std::pair<State*, double>> parts;
  };
  /// What this search knows of a goal.
  struct State {
    Goal* goal = nullptr;
    int depth = 0;
    /// Shared by the goals with its fault: the tries since one was solved.
    size_t* vain_tries = nullptr;
    bool expanded = false;
    std::vector<Edge> edges;
    /// Of the best complete plan so far.
    double cost = impossible;
    const Edge* best = nullptr;
    /// Of the best plan, if each goal still to expand costs about as much as its node.
    double estimate = impossible;
    const Edge* promising = nullptr;
    size_t visit = 0;
  };

  static bool lacks_operator(const Goal& goal) { return goal.legality.cause == Legality::Cause::op; }
  static bool lacks_opset(const State& state) { return state.goal->legality.cause == Legality::Cause::opset; }
  static size_t allowed_tries(const Goal& goal) {
    return lacks_operator(goal) ? tries_per_missing_operator : tries_per_requirement;
  }

  /// A missing operator has other rules in another type.
  static std::string fault_of(const Goal& goal) {
    const Node& node = *goal.representative;
    if (!lacks_operator(goal)) return goal.legality.need;
    return node.input(0) ? node.op.name() + static_cast<char>(node.input(0)->dtype()) : node.op.name();
  }

  State& state_of(Goal& goal, int depth) {
    State*& state = by_goal_[&goal];
    if (!state) {
      size_t& tries = vain_tries_[fault_of(goal)];
      state = &states_.emplace_back(State{.goal = &goal, .depth = depth, .vain_tries = &tries});
      state->cost = cost_as_it_is(goal, mode_);
    }
    state->depth = std::min(state->depth, depth);
    return *state;
  }

  void add_edge(State& state, const Rule& rule) {
    const Step& step = goals_->step(*state.goal, rule);
    work_ += std::min(step.work, most_work_per_step);
    if (!step.applies) return;
    met_legal_node_ |= step.legal_cost > 0 || step.parts.empty();
    // Next to a large penalty the step's own cost would round away.
    Edge edge{.step = &step, .factor = approximates(rule, state.goal->tolerance) ? approximation_factor : 1 + 0x1p-50};
    for (const auto& [part, count] : step.parts) edge.parts.emplace_back(&state_of(*part, state.depth + 1), count);
    state.edges.push_back(std::move(edge));
  }

  void expand(State& state, std::span<const Rejection> rejections) {
    checkpoint();
    const size_t work_before = work_;
    state.expanded = true;
    for (const Rule* rule : goals_->rules_for(*state.goal)) {
      if (std::ranges::count(rejections, rule, &Rejection::rule) == 0) add_edge(state, *rule);
    }
    const size_t tries = 1 + (&state == root_ ? 0 : (work_ - work_before) / work_per_try);
    *state.vain_tries += tries;
    all_tries_ += tries;
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): `estimate` takes it or `is_within_limits`.
  [[nodiscard]] bool is_open(const State& state) const { return !state.expanded && state.goal->dead_end.empty(); }

  [[nodiscard]] bool is_within_limits(const State& state) const {
    const Goal& goal = *state.goal;
    if (!is_open(state) || state.depth >= longest_chain || work_ + goal.work_to_read >= work_limit_) return false;
    if (!met_legal_node_ && all_tries_ >= tries_without_legal_node) return false;
    const size_t for_tables = lacks_operator(goal) ? goal.table_work / 8 : 0;
    // What a first step needs is tried however others fared.
    return (state.depth <= 1 ? 0 : *state.vain_tries) + for_tables < allowed_tries(goal);
  }

  static double total(const Edge& edge, double State::* part_cost) {
    double sum = step_cost + edge.step->legal_cost;
    for (const auto& [part, count] : edge.parts) sum += count * part->*part_cost;
    return sum * edge.factor;
  }

  /// Lowers `cost` to the least that the edges allow, and records the edge in `choice`.
  void minimize(double State::* cost, const Edge* State::* choice) {
    for (bool changed = true; std::exchange(changed, false);) {
      for (auto state = states_.rbegin(); state != states_.rend(); ++state) {
        for (const Edge& edge : state->edges) {
          const double sum = total(edge, cost);
          if (sum >= (*state).*cost) continue;
          const bool is_first_solution = cost == &State::cost && sum < host_node_cost && state->cost >= host_node_cost;
          if (is_first_solution) *state->vain_tries = 0;
          (*state).*cost = sum;
          (*state).*choice = &edge;
          changed = true;
        }
      }
    }
  }

  void relax() { minimize(&State::cost, &State::best); }

  void estimate(bool (Search::*may_expand)(const State&) const) {
    for (State& state : states_) {
      state.estimate = state.cost;
      state.promising = nullptr;
      if (!(this->*may_expand)(state)) continue;
      const double growth = root_->best ? 1 : std::pow(growth_per_level, state.depth);
      state.estimate = std::min(state.cost, state.goal->own_cost * growth);
    }
    minimize(&State::estimate, &State::promising);
  }

  /// The root, and all that `choice` leads to from there, depth first.
  std::vector<State*> chosen(const Edge* State::* choice) {
    ++visits_;
    std::vector<State*> found;
    for (std::vector<State*> pending = {root_}; !pending.empty();) {
      State* state = pending.back();
      pending.pop_back();
      if (std::exchange(state->visit, visits_) == visits_) continue;
      found.push_back(state);
      if (!(state->*choice)) continue;
      for (const auto& [part, count] : (state->*choice)->parts) pending.push_back(part);
    }
    return found;
  }

  /// The goals to expand in the plan that looks cheapest. Until there is a plan, one of each fault.
  std::vector<State*> most_promising() {
    std::vector<State*> next;
    for (State* state : chosen(&State::promising)) {
      if (state->expanded || state->estimate >= state->cost) continue;
      if (root_->best || std::ranges::count(next, state->vain_tries, &State::vain_tries) == 0) next.push_back(state);
    }
    // While there is no plan, the goal that is likeliest to fail goes first, which spares the others.
    const auto doubt = [](const State* state) { return 1024 * *state->vain_tries / allowed_tries(*state->goal); };
    const auto weakest = std::ranges::max_element(next, {}, doubt);
    if (root_->cost >= host_node_cost && weakest != next.end() && doubt(*weakest) > 0) return {*weakest};
    return next;
  }

  RewritePlan plan() {
    if (root_->cost >= host_node_cost * (most_host_nodes + 1)) return {};
    RewritePlan result{.cost = root_->cost, .rule = root_->best ? root_->best->step->rule : nullptr};
    for (const State* state : chosen(&State::best)) {
      const Rule* rule = state->best ? state->best->step->rule : nullptr;
      if (!state->goal->key.empty()) result.by_exact_key.emplace(state->goal->key, rule);
      result.by_coarse_key.emplace(state->goal->illegal().coarse_key(), rule);
    }
    return result;
  }

  /// The parts that have no plan, in words. Those that were only not reached are left out.
  static std::string blockers(const Edge& edge) {
    std::map<std::string, Strings> ops_by_need;
    for (const auto& [part, count] : edge.parts) {
      if (part->estimate != impossible) continue;
      Strings& ops = ops_by_need[part->goal->legality.need];
      if (std::ranges::count(ops, part->goal->representative->op.name()) == 0)
        ops.push_back(part->goal->representative->op.name());
    }
    Strings needs;
    for (const auto& [need, ops] : ops_by_need)
      needs.push_back(fmt::format("{} ({})", printable(join(ops, ", ")), need));
    if (needs.size() > 3) needs.resize(3);
    return needs.empty() ? "" : "needs " + join(needs, ", ");
  }

  std::vector<Obstacle::Route> routes(std::span<const Rejection> rejections) {
    std::vector<Obstacle::Route> tried;
    estimate(&Search::is_within_limits);
    for (const Rule* rule : goals_->rules_for(*root_->goal)) {
      const auto rejection = std::ranges::find(rejections, rule, &Rejection::rule);
      const Step& step = goals_->step(*root_->goal, *rule);
      const auto edge = std::ranges::find(root_->edges, &step, &Edge::step);
      std::string reason = rule->roots.is_all() ? "" : step.reason;
      if (edge != root_->edges.end()) reason = blockers(*edge);
      if (rejection != rejections.end()) reason = rejection->reason;
      if (!reason.empty()) tried.push_back({std::string(rule->name), std::move(reason)});
    }
    // Routes that got somewhere say the most.
    std::ranges::stable_partition(tried,
                                  [](const Obstacle::Route& route) { return route.blocked_by.starts_with("needs "); });

    estimate(&Search::is_open);
    if (root_->estimate >= root_->cost) return tried;
    if (work_ >= work_limit_) {
      tried.insert(tried.begin(),
                   {"longer chains", fmt::format("the search limit of {} nodes was reached", most_work)});
    } else {
      tried.push_back({"longer chains", "the search limit was reached: further rewrites kept meeting the same faults"});
    }
    return tried;
  }

  Goals* goals_;
  LegalizeMode mode_;
  std::deque<State> states_;
  std::unordered_map<const Goal*, State*> by_goal_;
  std::unordered_map<std::string, size_t> vain_tries_;
  State* root_;
  size_t work_ = 0;
  size_t work_limit_ = SIZE_MAX;
  size_t all_tries_ = 0;
  bool met_legal_node_ = false;
  size_t visits_ = 0;
};

}  // namespace

RewritePlan search_plan(Goals& goals, Goal& root, LegalizeMode mode, std::span<const Rejection> rejections) {
  return Search(goals, root, mode).search(rejections);
}

RewritePlan follow_plan(Goals& goals, Goal& root, LegalizeMode mode, const RewritePlan& model) {
  return Search(goals, root, mode).follow(model);
}

}  // namespace onnxfit
