// LSTM, GRU and RNN.
#include <algorithm>

#include "base/limits.hpp"
#include "rules/layers/activation.hpp"
#include "rules/layers/families.hpp"
#include "rules/layers/parts.hpp"

namespace onnxfit::layers {
namespace {

enum Slot : uint8_t { input, weights, recurrence, bias, lengths, initial_h, initial_c, peepholes, slot_count };

/// One direction of a layer. Its operands are time-major, and keep a directions axis of size 1.
struct Direction {
  Exprs operands;
  std::vector<Activation> activations;
  bool backward = false;
};

/// The hidden state, then an LSTM's cell state: [batch, hidden] each, or omitted while they are zero.
using State = Exprs;

bool batch_first(const Node& n) { return n.int_attr("layout") != 0; }
size_t state_count(const Node& n) { return n.op == "LSTM" ? 2 : 1; }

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
  for (const Slot slot : {input, initial_h, initial_c}) {
    if (operands[slot] && batch_first(n)) operands[slot] = move_axis(operands[slot], 0, 1);
  }
  if (runs_to_the_end(operands[lengths], operands[input].dim(0))) operands[lengths] = {};
  const std::vector<Activation> activations = activations_of(n, count);
  const int64_t each = std::ssize(activations) / count;
  std::vector<Direction> directions;
  for (int64_t d = 0; d < count; ++d) {
    const auto first = activations.begin() + (d * each);
    directions.push_back({operands, {first, first + each}, d == 1 || direction == "reverse"});
    for (const Slot slot : {weights, recurrence, bias, initial_h, initial_c, peepholes}) {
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

/// Computes one direction step by step.
class Cell {
 public:
  Cell(const Node& node, const Direction& direction)
      : node_(&node), direction_(&direction), hidden_(direction.operands[recurrence].size(2)) {
    recurrence_ = transposed(operand(recurrence));
    if (const Expr both = operand(bias)) {
      Exprs parts = halves(both, 0);
      if (node.op == "GRU" && resets_after_product()) {
        // The reset gate scales this part of the bias, so it cannot join the input's.
        late_bias_ = trim(parts[1], 0, 2 * hidden_, 0);
        parts[1] = pad(trim(parts[1], 0, 0, hidden_), {0, hidden_});
      }
      bias_ = parts[0] + parts[1];
    }
    if (node.op == "GRU" && !resets_after_product()) {
      late_recurrence_ = trim(recurrence_, 1, 2 * hidden_, 0);
      recurrence_ = trim(recurrence_, 1, 0, hidden_);
    }
    peepholes_ = operand(peepholes) ? split_evenly(operand(peepholes), 0, 3) : Exprs(3);
  }

  /// The input's share of the gates at each step, from one product.
  [[nodiscard]] Exprs projections() const {
    const Expr x = direction_->operands[input];
    const int64_t steps = x.size(0);
    const Expr all = plus(matmul(merge_axes(x, 0), transposed(operand(weights))), bias_);
    if (x.dim(1).is_static()) return split_evenly(all, 0, steps);
    Exprs each = split_evenly(reshape(all, {steps, x.dim(1), all.dim(1)}), 0, steps);
    for (Expr& one : each) one = squeeze(one, {0});
    return each;
  }

  [[nodiscard]] State initial_state() const {
    State state{operand(initial_h), operand(initial_c)};
    state.resize(state_count(*node_));
    for (Expr& part : state) {
      if (is_zero(part)) part = {};
    }
    return state;
  }

  [[nodiscard]] State step(Expr projection, const State& state) const {
    const Expr recurrent = state[0] ? matmul(state[0], recurrence_) : Expr();
    if (node_->op == "GRU") return {gru_step(projection, recurrent, state[0])};
    const Expr sums = plus(projection, recurrent);
    return node_->op == "LSTM" ? lstm_step(sums, state[1]) : State{gate(0, sums)};
  }

 private:
  static bool is_zero(Expr x) {
    constexpr int64_t cheap = 1 << 16;
    return x.is_constant() && x.tensor().size() <= cheap &&
           std::ranges::all_of(x.doubles(), [](double value) { return value == 0; });
  }
  static Expr times(Expr a, Expr b) { return a && b ? a * b : Expr(); }

  [[nodiscard]] bool resets_after_product() const { return node_->int_attr("linear_before_reset") != 0; }

  [[nodiscard]] Expr operand(Slot slot) const {
    return direction_->operands[slot] ? squeeze(direction_->operands[slot], {0}) : Expr();
  }

  [[nodiscard]] Expr gate(size_t activation, Expr x) const {
    if (node_->has_attr("clip")) x = clip(x, -node_->float_attr("clip"), node_->float_attr("clip"));
    return activate(direction_->activations[activation], x);
  }

  // Gates and peepholes are in the order input, output, forget, and then the candidate.
  [[nodiscard]] State lstm_step(Expr sums, Expr cell) const {
    const Exprs parts = split_evenly(sums, 1, 4);
    const Expr admit = gate(0, plus(parts[0], times(cell, peepholes_[0])));
    Expr next = admit * gate(1, parts[3]);
    if (cell) {
      const bool coupled = node_->int_attr("input_forget") != 0;
      next = next + cell * (coupled ? 1.0 - admit : gate(0, plus(parts[2], times(cell, peepholes_[2]))));
    }
    const Expr emit = gate(0, plus(parts[1], times(next, peepholes_[1])));
    return {emit * activate(direction_->activations[2], next), next};
  }

  // Gates are in the order update, reset, candidate.
  [[nodiscard]] Expr gru_step(Expr projection, Expr recurrent, Expr hidden) const {
    const Exprs own = split_evenly(projection, 1, 3);
    const Exprs fed = recurrent ? split_evenly(recurrent, 1, recurrent.size(1) / hidden_) : Exprs(3);
    const Expr update = gate(0, plus(own[0], fed[0]));
    const Expr reset = gate(0, plus(own[1], fed[1]));
    Expr memory;
    if (resets_after_product()) {
      memory = times(reset, hidden ? plus(fed[2], late_bias_) : late_bias_);
    } else if (hidden) {
      memory = matmul(reset * hidden, late_recurrence_);
    }
    const Expr candidate = gate(1, plus(own[2], memory));
    return plus((1.0 - update) * candidate, times(update, hidden));
  }

  const Node* node_;
  const Direction* direction_;
  int64_t hidden_;
  Expr recurrence_;
  Expr late_recurrence_;
  Expr bias_;
  Expr late_bias_;
  Exprs peepholes_;
};

Exprs unroll(const Node& n, const Direction& direction) {
  const Cell cell(n, direction);
  const Exprs projections = cell.projections();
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

Outcome recurrent_unroll(const Node& n, Builder& b) {
  const Dim steps = b.input(input).dim(batch_first(n) ? 1 : 0);
  if (!steps.is_static() || steps.value() < 1) return decline("the number of steps must be static");
  if (steps.value() > limits::unrolled_steps) {
    return decline("{} steps are more than the {} that may be unrolled", steps.value(), limits::unrolled_steps);
  }
  std::vector<Exprs> results;
  for (const Direction& direction : directions_of(n, b)) results.push_back(unroll(n, direction));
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
  for (const Slot slot : {bias, initial_h, initial_c}) {
    if (slot >= operands.size() || operands[slot]) continue;
    operands[slot] = b.fill(r.dtype(), slot == bias ? Shape{r.dim(0), r.dim(1) * 2} : state, 0);
    added = true;
  }
  if (!added) return decline("the bias and the initial state are given");
  return b.op_with_outputs(n.op, operands, n.outputs().size(), n.attributes);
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
