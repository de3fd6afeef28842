// LSTM, GRU and RNN.
#include <algorithm>

#include "base/limits.hpp"
#include "ir/symbols.hpp"
#include "ops/infer.hpp"
#include "rules/helpers.hpp"
#include "rules/layers/cell.hpp"
#include "rules/layout/reorder.hpp"

namespace onnxfit::layers {
namespace {

using enum Cell::Slot;

bool batch_first(const Node& n) { return n.int_attr("layout") != 0; }

/// activation_alpha and activation_beta list values only for the activations that take them.
std::vector<Activation> activations_of(const Node& n, size_t directions) {
  const Strings usual = n.op == "LSTM"  ? Strings{"Sigmoid", "Tanh", "Tanh"}
                        : n.op == "GRU" ? Strings{"Sigmoid", "Tanh"}
                                        : Strings{"Tanh"};
  Strings names = n.has_attr("activations") ? n.strings_attr("activations") : Strings();
  for (size_t i = 0; !n.has_attr("activations") && i < directions; ++i)
    names.insert(names.end(), usual.begin(), usual.end());
  require(names.size() >= directions * usual.size(), "each gate needs an activation");
  names.resize(directions * usual.size());
  return list_activations(names, n.floats_attr("activation_alpha"), n.floats_attr("activation_beta"));
}

bool runs_to_the_end(Expr lengths, const Dim& steps) {
  return !lengths || (lengths.is_constant() && steps.is_static() && all_equal(lengths.ints(), steps.value()));
}

std::vector<Direction> directions_of(const Node& n, Builder& b) {
  const std::string direction = n.string_attr("direction");
  const int64_t count = direction == "bidirectional" ? 2 : 1;
  Exprs operands = b.inputs();
  operands.resize(slot_count);
  for (const Cell::Slot slot : {input, initial_h, initial_c}) {
    if (operands[slot] && batch_first(n)) operands[slot] = move_axis(operands[slot], 0, 1);
  }
  if (runs_to_the_end(operands[lengths], operands[input].dim(0))) operands[lengths] = {};
  const std::vector<Activation> activations = activations_of(n, count);
  const int64_t each = std::ssize(activations) / count;
  std::vector<Direction> directions;
  for (int64_t d = 0; d < count; ++d) {
    const auto first = activations.begin() + (d * each);
    directions.push_back({operands, {first, first + each}, d == 1 || direction == "reverse"});
    for (const Cell::Slot slot : {weights, recurrence, bias, initial_h, initial_c, peepholes}) {
      if (operands[slot]) directions.back().operands[slot] = trim(operands[slot], 0, d, count - 1 - d);
    }
  }
  return directions;
}

/// The node's outputs, from the time-major outputs of each direction.
Exprs join_directions(const Node& n, const std::vector<Exprs>& results) {
  Exprs outputs(n.outputs().size());
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    if (!n.is_output_used(slot)) continue;
    Exprs parts;
    for (const Exprs& result : results) parts.push_back(result[slot]);
    outputs[slot] = concat(parts, slot == 0 ? 1 : 0);
    if (batch_first(n)) outputs[slot] = move_axis(outputs[slot], -2, 0);
  }
  return outputs;
}

/// [steps * batch, gates] as [steps, batch, gates].
Expr by_step(Expr projections, Expr x) { return reshape(projections, {x.dim(0), x.dim(1), projections.dim(1)}); }

Exprs split_steps(Expr projections, Expr x) {
  if (x.dim(1).is_static()) return split_evenly(projections, 0, x.size(0));
  Exprs each = split_evenly(by_step(projections, x), 0, x.size(0));
  for (Expr& one : each) one = squeeze(one, {0});
  return each;
}

Exprs unroll(const Node& n, const Direction& direction) {
  const Cell cell(n, direction);
  const Exprs projections = split_steps(cell.projections(), direction.operands[input]);
  const int64_t steps = std::ssize(projections);
  const Expr limits = along_axis(direction.operands[lengths], 0, 2);
  const Expr zero = scalar_like(direction.operands[input], 0);
  // Past its length a sequence keeps its state, and its output is zero.
  const auto if_running = [&](int64_t time, Expr running, Expr ended) {
    return limits ? where(binary("Greater", limits, static_cast<double>(time)), running, ended ? ended : zero)
                  : running;
  };
  State state = cell.initial_state();
  Exprs history(steps);
  for (int64_t turn = 0; turn < steps; ++turn) {
    const int64_t time = direction.backward ? steps - 1 - turn : turn;
    const State next = cell.step(projections[time], state);
    if (n.is_output_used(0)) history[time] = if_running(time, next[0], {});
    for (size_t i = 0; i < state.size(); ++i) state[i] = if_running(time, next[i], state[i]);
  }
  const Shape last{1, direction.operands[input].dim(1), state[0].dim(1)};
  Exprs outputs{n.is_output_used(0) ? reshape(concat(history, 0), joined({steps}, last)) : Expr()};
  for (const Expr& part : state) outputs.push_back(unsqueeze(if_running(0, part, {}), {0}));
  return outputs;
}

int64_t steps_to_unroll(const Node& n, Builder& b) {
  const Dim steps = b.input(input).dim(batch_first(n) ? 1 : 0);
  require(steps.is_static() && steps.value() > 0, "the number of steps must be static");
  require(steps.value() <= limits::unrolled_steps,
          fmt::format("{} steps are more than the {} that may be unrolled", steps.value(), limits::unrolled_steps));
  return steps.value();
}

Outcome recurrent_unroll(const Node& n, Builder& b) {
  steps_to_unroll(n, b);
  std::vector<Exprs> results;
  for (const Direction& direction : directions_of(n, b)) results.push_back(unroll(n, direction));
  return join_directions(n, results);
}

/// Step t of the forward direction and step t from the end of the backward one are one batch.
Outcome recurrent_unroll_in_pairs(const Node& n, Builder& b) {
  const int64_t steps = steps_to_unroll(n, b);
  const std::vector<Direction> directions = directions_of(n, b);
  require(directions.size() == 2 && !directions[0].operands[lengths], "it must run both ways, over whole sequences");
  require(!n.has_attr("activations"), "both directions must have the usual activations");
  const Expr x = directions[0].operands[input];
  require(x.size(1) > 0, "the batch must not be empty");
  // Rows [time, direction] into the order [turn, direction], and back.
  Ints order;
  for (int64_t turn = 0; turn < steps; ++turn) order.insert(order.end(), {2 * turn, (2 * (steps - turn)) - 1});

  Direction both = directions[0];
  for (const Cell::Slot slot : {weights, recurrence, bias, initial_h, initial_c, peepholes}) {
    const bool has_batch_first = batch_first(n) && (slot == initial_h || slot == initial_c);
    if (both.operands[slot]) both.operands[slot] = has_batch_first ? move_axis(b.input(slot), 0, 1) : b.input(slot);
  }
  const Cell cell(n, both);
  const Expr projections = cell.projections();
  const int64_t gates = projections.size(1) / 2;
  const Expr by_direction = permuted(reshape(projections, {steps, x.dim(1), 2, gates}), {0, 2, 1, 3});
  const Expr paired = gather(reshape(by_direction, {2 * steps, x.dim(1), gates}), 0, order);
  State state = cell.initial_state();
  Exprs history;
  for (const Expr& projection : split_evenly(paired, 0, steps)) {
    state = cell.step(projection, state);
    history.push_back(state[0]);
  }
  Exprs outputs{unmerge_axis(gather(concat(history, 0), 0, order), 0, 2)};
  outputs.insert(outputs.end(), state.begin(), state.end());
  return join_directions(n, {outputs});
}

Expr first_steps(Expr x, Expr count) { return x.builder().op("Slice", {x, x.builder().ints({0}), count}); }

Exprs scan(const Node& n, Builder& b, const Direction& direction) {
  require(!direction.operands[lengths], "all sequences must have the full length");
  const Cell cell(n, direction);
  const Expr x = direction.operands[input];
  std::vector<Value*> operands;
  for (const Expr& part : cell.initial_state()) {
    operands.push_back(
        &(part ? part : b.fill(x.dtype(), {x.dim(1), direction.operands[recurrence].dim(2)}, 0)).value());
  }
  Expr projections = by_step(cell.projections(), x);
  const Shape step = trailing(projections.shape(), 1);
  // A Scan needs a step, so an empty sequence gets one of zeros. Its results are dropped, and its last state is zero.
  const Expr steps = provably_positive(x.dim(0)) ? Expr() : b.shape_vector({x.dim(0)});
  const Expr has_steps = steps ? cast(steps, DType::boolean) : Expr();
  if (steps) {
    const Expr longer = concat({projections, b.fill(x.dtype(), joined({1}, step), 0)}, 0);
    projections = first_steps(longer, steps + (1.0 - cast(has_steps, DType::int64)));
  }
  Graph& graph = projections.value().graph();
  operands.push_back(&projections.value());
  Node& node = graph.add_node("Scan", operands);
  const Ints order{direction.backward ? 1 : 0};
  node.attributes = {{"num_scan_inputs", 1}, {"scan_input_directions", order}, {"scan_output_directions", order}};

  Graph& body = node.add_body("body");
  Builder inner(body);
  State state;
  for (size_t i = 0; i < state_count(n); ++i) state.push_back(inner.use(&body.add_input({}, operands[i]->type)));
  state = cell.inside(inner).step(inner.use(&body.add_input({}, {x.dtype(), step})), state);
  // A body's outputs must be distinct values.
  state.push_back(unary("Identity", state[0]));
  for (const Expr& result : state) {
    body.add_output(result.value());
    node.add_output();
  }
  infer(node);

  Exprs outputs{unsqueeze(b.use(node.outputs().back()), {1})};
  for (size_t i = 0; i < state_count(n); ++i) outputs.push_back(unsqueeze(b.use(node.output(i)), {0}));
  if (!steps) return outputs;
  outputs[0] = first_steps(outputs[0], steps);
  for (size_t i = 1; i < outputs.size(); ++i) outputs[i] = outputs[i] * cast(has_steps, x.dtype());
  return outputs;
}

Outcome recurrent_as_scan(const Node& n, Builder& b) {
  const Dim steps = b.input(input).dim(batch_first(n) ? 1 : 0);
  if (steps.is_static() && steps.value() <= limits::unrolled_steps) return decline("it can be unrolled");
  std::vector<Exprs> results;
  for (const Direction& direction : directions_of(n, b)) results.push_back(scan(n, b, direction));
  return join_directions(n, results);
}

/// One direction as a node of its own, which runs forward.
Exprs run_forward(const Node& n, Builder& b, Direction direction) {
  Attributes attributes = n.attributes;
  for (const char* name : {"direction", "layout", "activations", "activation_alpha", "activation_beta"})
    attributes.erase(name);
  if (n.has_attr("activations")) describe_activations(direction.activations, attributes);
  if (direction.backward) {
    require(!direction.operands[lengths], "sequences that run backward must have the full length");
    direction.operands[input] = reversed(direction.operands[input], 0);
  }
  while (!direction.operands.back()) direction.operands.pop_back();
  Exprs outputs = b.op_with_outputs(n.op, direction.operands, 1 + state_count(n), std::move(attributes));
  if (direction.backward) outputs[0] = reversed(outputs[0], 0);
  return outputs;
}

Outcome recurrent_forward_only(const Node& n, Builder& b) {
  const bool idle_lengths = b.input(lengths) && runs_to_the_end(b.input(lengths), b.input(input).dim(0));
  if (n.string_attr("direction") == "forward" && !batch_first(n) && !idle_lengths) {
    return decline("it runs forward and is time-major already");
  }
  std::vector<Exprs> results;
  for (const Direction& direction : directions_of(n, b)) results.push_back(run_forward(n, b, direction));
  return join_directions(n, results);
}

Outcome recurrent_explicit_zeros(const Node& n, Builder& b) {
  Exprs operands = b.inputs();
  operands.resize(std::max(operands.size(), initial_h + state_count(n)));
  const Expr r = operands[recurrence];
  const Shape state = batch_first(n) ? Shape{operands[input].dim(0), r.dim(0), r.dim(2)}
                                     : Shape{r.dim(0), operands[input].dim(1), r.dim(2)};
  bool added = false;
  for (const Cell::Slot slot : {bias, initial_h, initial_c}) {
    if (slot >= operands.size() || operands[slot]) continue;
    operands[slot] = b.fill(r.dtype(), slot == bias ? Shape{r.dim(0), r.dim(1) * 2} : state, 0);
    added = true;
  }
  if (!added) return decline("the bias and the initial state are given");
  return recomputed(n, b, operands);
}

}  // namespace

void add_recurrent_rules(Rules& rules) {
  constexpr std::string_view bidirectional = R"(
      (float[3,N,2] x, float[2,12,2] W, float[2,12,3] R, float[2,24] B, float[2,N,3] h, float[2,N,3] c, float[2,9] P)
      => (y, yh, yc) { y, yh, yc = LSTM<hidden_size=3, direction="bidirectional">(x, W, R, B, "", h, c, P) })";
  constexpr std::string_view plain =
      "(float[3,2,2] x, float[1,9,2] W, float[1,9,3] R) => (y) { y = GRU<hidden_size=3>(x, W, R) }";
  constexpr std::string_view activations = R"(
      (float[3,2,2] x, float[2,3,2] W, float[2,3,3] R, float[2,6] B) => (y, yh) {
      y, yh = RNN<hidden_size=3, direction="bidirectional", activations=["HardSigmoid", "ScaledTanh"],
                  activation_alpha=[0.3, 1.5], activation_beta=[0.4, 0.7]>(x, W, R, B) })";
  rules.push_back({
      .name = "recurrent-unroll",
      .roots = "LSTM GRU RNN",
      .identity = "One product projects all inputs, and each of at most 1024 steps is written out.",
      .fires = {bidirectional, plain, activations,
                R"((float[3,2,2] x, float[1,12,2] W, float[1,12,3] R, float[1,24] B) => (y, yc) {
                   y, yh, yc = LSTM<hidden_size=3, clip=0.6, input_forget=1>(x, W, R, B) })",
                R"((float[4,3,2] x, float[2,9,2] W, float[2,9,3] R, float[2,18] B, float[2,3,3] H) => (y, yh)
                   <int32[3] lens = {2,4,1}> {
                   y, yh = GRU<hidden_size=3, direction="bidirectional", linear_before_reset=1>(x, W, R, B, lens, H) })",
                R"((float[3,N,2] x, float[1,9,2] W, float[1,9,3] R, float[1,18] B) => (yh) {
                   y, yh = GRU<hidden_size=3, direction="reverse", clip=0.9>(x, W, R, B) })"},
      .declines = {"(float[T,1,2] x, float[1,3,2] W, float[1,3,3] R) => (y) { y = RNN<hidden_size=3>(x, W, R) }",
                   "(float[1025,1,2] x, float[1,3,2] W, float[1,3,3] R) => (y) { y = RNN<hidden_size=3>(x, W, R) }"},
      .build = recurrent_unroll,
  });
  rules.push_back({
      .name = "recurrent-unroll-in-pairs",
      .roots = "LSTM GRU RNN",
      .identity = "The two directions take each step together, as a batch of two matrix products.",
      .fires = {R"((float[3,2,2] x, float[2,12,2] W, float[2,12,3] R, float[2,24] B, float[2,2,3] h, float[2,9] P) =>
                   (y, yh, yc) { y, yh, yc = LSTM<hidden_size=3, direction="bidirectional">(x, W, R, B, "", h, h, P) })",
                R"((float[4,1,2] x, float[2,9,2] W, float[2,9,3] R, float[2,18] B) => (y, yh) {
                   y, yh = GRU<hidden_size=3, direction="bidirectional", linear_before_reset=1>(x, W, R, B) })",
                R"((float[4,3,2] x, float[2,9,2] W, float[2,9,3] R, float[2,18] B) => (y) {
                   y = GRU<hidden_size=3, direction="bidirectional">(x, W, R, B) })"},
      .declines = {plain, activations},
      .build = recurrent_unroll_in_pairs,
  });
  rules.push_back({
      .name = "recurrent-as-scan",
      .roots = "LSTM GRU RNN",
      .identity = "A sequence that cannot be unrolled is a Scan over the projected inputs.",
      .fires = {R"((float[T,N,2] x, float[2,12,2] W, float[2,12,3] R, float[2,24] B, float[2,N,3] h) => (y, yh, yc) {
                   y, yh, yc = LSTM<hidden_size=3, direction="bidirectional">(x, W, R, B, "", h) })",
                "(float[T,2,2] x, float[1,9,2] W, float[1,9,3] R) => (y) { y = GRU<hidden_size=3>(x, W, R) }"},
      .declines = {plain},
      .build = recurrent_as_scan,
  });
  rules.push_back({
      .name = "recurrent-forward-only",
      .roots = "LSTM GRU RNN",
      .identity = "Each direction is a forward, time-major layer; the backward one reads the reversed sequence.",
      .fires = {bidirectional, activations},
      .declines = {plain},
      .build = recurrent_forward_only,
  });
  rules.push_back({
      .name = "recurrent-explicit-zeros",
      .roots = "LSTM GRU RNN",
      .identity = "An omitted bias or initial state is zero.",
      .fires = {plain, activations},
      .declines = {bidirectional},
      .build = recurrent_explicit_zeros,
  });
}

}  // namespace onnxfit::layers
