#include <algorithm>
#include <ranges>

#include "base/limits.hpp"
#include "ir/schema.hpp"
#include "ops/trip_count.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

/// With the loops inside it unrolled too.
double unrolled_size(const Graph& graph) {
  double size = 0;
  for (const Node* node : graph.nodes()) {
    const std::optional<Dim> count = node->op == "Loop" ? trip_count(*node) : std::nullopt;
    const bool unrolls = count && count->is_static() && count->value() <= limits::unrolled_steps;
    size += 1;
    for (const Body& body : node->bodies()) size += (unrolls ? count->value() : 1) * unrolled_size(*body.graph);
  }
  return size;
}

/// Each copy of such a node would start the same sequence.
bool draws_from_seed(const Node* node) { return is_random(*node) && node->has_attr("seed"); }

int64_t unrolled_steps(const Node& loop, const Dim& count) {
  require(std::ranges::none_of(loop.body("body")->all_nodes(), draws_from_seed),
          "the body must not draw random numbers from a seed");
  require(count.is_static(), "the number of iterations must be static");
  require(count.value() > 0, "there must be an iteration");
  require(count.value() <= limits::unrolled_steps,
          fmt::format("it passes the limit of {} unrolled steps", limits::unrolled_steps));
  require(count.value() * unrolled_size(*loop.body("body")) <= limits::nodes_per_rewrite,
          fmt::format("it would pass the limit of {} nodes for one rewrite", limits::nodes_per_rewrite));
  return count.value();
}

Expr stacked(Exprs steps, int64_t axis) {
  for (Expr& step : steps) step = unsqueeze(step, {axis});
  return concat(steps, axis);
}

Exprs unrolled(const Node& n, Builder& b) {
  const int64_t steps =
      unrolled_steps(n, require(trip_count(n), "the trip count must be known, and no condition may stop it"));
  const Graph& body = *n.body("body");
  Exprs operands;
  for (Value* operand : n.inputs()) operands.push_back(b.use(operand));
  Exprs carried(operands.begin() + std::min<int64_t>(2, std::ssize(operands)), operands.end());
  std::vector<Exprs> scans(n.outputs().size() - carried.size());
  const auto counter = [&](size_t slot, DType dtype, int64_t value) {
    return b.constant(dtype, Ints(body.inputs()[slot]->rank().value_or(0), 1), {static_cast<double>(value)});
  };
  for (int64_t step = 0; step < steps; ++step) {
    Exprs arguments = {counter(0, DType::int64, step), counter(1, DType::boolean, 1)};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const Exprs results = b.inline_graph(body, arguments);
    std::copy_n(results.begin() + 1, carried.size(), carried.begin());
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(results[1 + carried.size() + i]);
  }
  for (const Exprs& scan : scans) carried.push_back(stacked(scan, 0));
  return carried;
}

/// The root reads a list that a Loop fills. If the Loop stays for its other results, both must compute the same.
Outcome unroll_list_loop(const Node& n, Builder& b) {
  const Node* loop = n.input(0)->produced_by("Loop");
  if (!loop) return decline("the list must come from a Loop");
  const auto slot = static_cast<size_t>(std::ranges::find(loop->outputs(), n.input(0)) - loop->outputs().begin());
  require(loop->input(slot + 2) != nullptr, "the Loop must carry the list");
  require(!is_random(*loop), "the body must not draw random numbers");
  Value* list = &unrolled(*loop, b)[slot].value();
  Exprs elements;
  for (const Node* insert = nullptr; (insert = list->produced_by("SequenceInsert")) != nullptr;
       list = insert->input(0)) {
    require(!insert->input(2), "the Loop must only append to the list");
    elements.push_back(b.use(insert->input(1)));
  }
  const Node* start = loop->input(slot + 2)->producer();
  require(list == &b.use(loop->input(slot + 2)).value() && start && start->is_any("SequenceEmpty SequenceConstruct"),
          "the Loop must only append, to a list that is built in sight");
  for (Value* element : start->inputs() | std::views::reverse) elements.push_back(b.use(element));
  std::ranges::reverse(elements);
  if (n.op == "SequenceAt") return elements[normal_axis(b.input(1).ints().at(0), std::ssize(elements))];
  return n.int_attr("new_axis") != 0 ? stacked(elements, n.int_attr("axis")) : concat(elements, n.int_attr("axis"));
}

Outcome unroll_scan(const Node& n, Builder& b) {
  const Exprs operands = b.inputs();
  const auto scanned = static_cast<size_t>(n.int_attr("num_scan_inputs"));
  Exprs carried(operands.begin(), operands.end() - static_cast<int64_t>(scanned));
  std::vector<Exprs> scans(n.outputs().size() - carried.size());
  const auto setting = [&](std::string_view name, size_t i) {
    const Ints values = n.ints_attr(name);
    return i < values.size() ? values[i] : 0;
  };
  const int64_t steps = unrolled_steps(n, operands[carried.size()].dim(setting("scan_input_axes", 0)));
  for (int64_t step = 0; step < steps; ++step) {
    Exprs arguments = carried;
    for (size_t i = 0; i < scanned; ++i) {
      const int64_t axis = setting("scan_input_axes", i);
      const int64_t position = setting("scan_input_directions", i) == 0 ? step : steps - 1 - step;
      arguments.push_back(squeeze(slice(operands[carried.size() + i], axis, position, position + 1), {axis}));
    }
    const Exprs results = b.inline_graph(*n.body("body"), arguments);
    std::copy_n(results.begin(), carried.size(), carried.begin());
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(results[carried.size() + i]);
  }
  for (size_t i = 0; i < scans.size(); ++i) {
    if (setting("scan_output_directions", i) != 0) std::ranges::reverse(scans[i]);
    carried.push_back(stacked(scans[i], setting("scan_output_axes", i)));
  }
  return carried;
}

/// Whether a node could fail, or run for long, on the data that its branch is meant to be spared.
bool needs_its_guard(const Node* node) {
  const auto is_fixed = [](const Value* value) { return !value || value->dims(); };
  if (!newest_schema(node->op) || node->op == "Loop" || !std::ranges::all_of(node->outputs(), is_fixed)) return true;
  if (draws_from_seed(node) || (!node->is_any("Shape Size") && !std::ranges::all_of(node->inputs(), is_fixed)))
    return true;
  const bool takes_indices = node->op.name().starts_with("Gather") || node->op.name().starts_with("Scatter");
  const bool divides_integers = node->is_any("Div Mod") && !is_float(node->output()->dtype());
  return (takes_indices || divides_integers) && !node->input(1)->known;
}

Outcome if_as_where(const Node& n, Builder& b) {
  for (const Body& body : n.bodies()) {
    require(std::ranges::none_of(body.graph->all_nodes(), needs_its_guard),
            "both branches must be safe to run, with static shapes");
  }
  const Expr condition = reshape(b.input(0), {});
  Exprs results = b.inline_graph(*n.body("then_branch"), {});
  const Exprs otherwise = b.inline_graph(*n.body("else_branch"), {});
  for (size_t slot = 0; slot < results.size(); ++slot) {
    if (!n.is_output_used(slot)) continue;
    require(results[slot].shape() == otherwise[slot].shape(), "the branches must give one shape");
    results[slot] = where(condition, results[slot], otherwise[slot]);
  }
  return results;
}

Outcome taken_branch(const Node& n, Builder& b) {
  return b.inline_graph(*n.body(b.input(0).scalar() != 0 ? "then_branch" : "else_branch"), {});
}

}  // namespace

void add_control_flow_rules(Rules& rules) {
  rules.push_back(
      {.name = "unroll-loop",
       .roots = "Loop",
       .accuracy = Accuracy::exact,
       .identity = "A Loop of known length is its body, once per iteration, for up to 1,024 iterations.",
       .fires = {"(float[2] x, float[3,2] t) => (y, all) <int64 n = {3}, bool go = {1}> { y, all = Loop(n, go, x) "
                 "<body = g (int64 i, bool c, float[2] s) => (bool d, float[2] next, float[2] seen) "
                 "{ d = Identity(c) row = Gather(t, i) next = Add(s, row) seen = Neg(next) }> }"},
       .declines =
           {"(float x) => (y) <int64 n = {3}, bool go = {1}> { y = Loop(n, go, x) "
            "<body = g (int64 i, bool c, float s) => (bool d, float next) "
            "{ next = Neg(s) d = Less(next, x) }> }",
            "(float[2] x) => (y) <int64 n = {3}, bool go = {1}> { y = Loop(n, go) <body = g (int64 i, bool c) => "
            "(bool d, float[2] draw) { d = Identity(c) draw = RandomNormalLike<seed = 1.0>(x) }> }"},
       .build = [](const Node& n, Builder& b) -> Outcome { return unrolled(n, b); }});
  rules.push_back(
      {.name = "unroll-list-loop",
       .roots = "ConcatFromSequence SequenceAt",
       .kind = Rule::Kind::fusion,
       .accuracy = Accuracy::exact,
       .identity = "A list that a Loop of known length appends to holds what each copy of the body gives.",
       .fires = {R"((float[N,2] x) => (y) <int64 n = {3}, bool go = {1}> { first = SequenceConstruct(x)
                    h, all = Loop(n, go, x, first) <body = g (int64 i, bool c, float[N,2] s, seq(float[N,2]) l)
                    => (bool d, float[N,2] next, seq(float[N,2]) more) { d = Identity(c) next = Add(s, x)
                    more = SequenceInsert(l, next) }> y = ConcatFromSequence<axis = -1, new_axis = 1>(all) })"},
       .declines = {R"((float[2] x, int64 n) => (y) <bool go = {1}> { none = SequenceEmpty() all = Loop(n, go, none)
                       <body = g (int64 i, bool c, seq(float[2]) l) => (bool d, seq(float[2]) more) { d = Identity(c)
                       more = SequenceInsert(l, x) }> y = ConcatFromSequence<axis = 0>(all) })"},
       .build = unroll_list_loop});
  rules.push_back({.name = "unroll-scan",
                   .roots = "Scan",
                   .accuracy = Accuracy::exact,
                   .identity = "The same for a Scan over a static axis.",
                   .fires = {"(float[2] x, float[2,3] t) => (y, all) { y, all = Scan(x, t) <num_scan_inputs = 1, "
                             "scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1], "
                             "scan_output_directions = [1], body = g (float[2] s, float[2] row) => (float[2] next, "
                             "float[2] seen) { next = Add(s, row) seen = Neg(next) }> }"},
                   .build = unroll_scan});
  rules.push_back(
      {.name = "if-as-where",
       .roots = "If",
       .accuracy = Accuracy::exact,
       .identity = "If runs both branches and selects, where neither can fail and their shapes agree.",
       .fires = {"(bool c, float[2,3] x) => (y) { y = If(c) <then_branch = a () => (float[2,3] u) { u = Neg(x) }, "
                 "else_branch = b () => (float[2,3] v) { v = Abs(x) }> }"},
       .declines = {"(bool c, float[2] x, int64 i) => (y) { y = If(c) <then_branch = a () => (float u) "
                    "{ u = Gather(x, i) }, else_branch = b () => (float v) { v = ReduceMax<keepdims = 0>(x) }> }"},
       .build = if_as_where});
  rules.push_back(
      {.name = "taken-branch",
       .roots = "If",
       .accuracy = Accuracy::exact,
       .identity = "If with a constant condition is that branch.",
       .fires = {"(float[3] x) => (y) <bool c = {0}> { y = If(c) <then_branch = a () => (float[3] u) { u = Neg(x) }, "
                 "else_branch = b () => (float[3] v) { v = Abs(x) }> }"},
       .build = taken_branch});
}

}  // namespace onnxfit
