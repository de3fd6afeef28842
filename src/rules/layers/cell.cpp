#include "rules/layers/cell.hpp"

#include <algorithm>

#include "rules/helpers.hpp"

namespace onnxfit::layers {
namespace {

bool is_zero(Expr x) {
  constexpr int64_t cheap = 1 << 16;
  return x.is_constant() && x.tensor().size() <= cheap &&
         std::ranges::all_of(x.doubles(), [](double value) { return value == 0; });
}

/// An omitted factor is zero.
Expr product_or_zero(Expr a, Expr b) { return a && b ? a * b : Expr(); }

}  // namespace

size_t state_count(const Node& node) { return node.op == "LSTM" ? 2 : 1; }

Cell::Cell(const Node& node, const Direction& direction)
    : node_(&node),
      direction_(&direction),
      hidden_(direction.operands[recurrence].size(2)),
      recurrence_(transposed(operand(recurrence))),
      peepholes_(operand(peepholes) ? split_evenly(operand(peepholes), -1, 3) : Exprs(3)) {
  if (const Expr both = operand(bias)) {
    Exprs parts = halves(both, -1);
    if (node.op == "GRU" && resets_after_product()) {
      late_bias_ = trim(parts[1], -1, 2 * hidden_, 0);
      Ints amounts(2 * both.rank(), 0);
      amounts.back() = hidden_;
      parts[1] = pad(trim(parts[1], -1, 0, hidden_), amounts);
    }
    bias_ = parts[0] + parts[1];
  }
  if (node.op == "GRU" && !resets_after_product()) {
    late_recurrence_ = trim(recurrence_, -1, 2 * hidden_, 0);
    recurrence_ = trim(recurrence_, -1, 0, hidden_);
  }
}

Expr Cell::projections() const {
  const Expr product =
      matmul(merge_axes(direction_->operands[input], 0), transposed(merge_axes(direction_->operands[weights], 0)));
  return plus(product, bias_ ? reshape(bias_, {product.dim(1)}) : bias_);
}

State Cell::initial_state() const {
  State state{operand(initial_h), operand(initial_c)};
  state.resize(state_count(*node_));
  for (Expr& part : state) {
    if (is_zero(part)) part = {};
  }
  return state;
}

State Cell::step(Expr projection, const State& state) const {
  const Expr recurrent = state[0] ? matmul(state[0], recurrence_) : Expr();
  if (node_->op == "GRU") return {gru_step(projection, recurrent, state[0])};
  const Expr sums = plus(projection, recurrent);
  return node_->op == "LSTM" ? lstm_step(sums, state[1]) : State{gate(0, sums)};
}

Cell Cell::inside(Builder& body) const {
  Cell cell = *this;
  const auto capture = [&](Expr& x) { x = x ? body.use(&x.value()) : x; };
  for (Expr* x : {&cell.recurrence_, &cell.late_recurrence_, &cell.late_bias_}) capture(*x);
  std::ranges::for_each(cell.peepholes_, capture);
  return cell;
}

bool Cell::resets_after_product() const { return node_->int_attr("linear_before_reset") != 0; }

Expr Cell::operand(Slot slot) const {
  const Expr x = direction_->operands[slot];
  if (!x) return x;
  return direction_->operands[recurrence].size(0) == 1 ? squeeze(x, {0}) : x.rank() == 2 ? unsqueeze(x, {1}) : x;
}

Expr Cell::gate(size_t activation, Expr x) const {
  if (node_->has_attr("clip")) x = clip(x, -node_->float_attr("clip"), node_->float_attr("clip"));
  return activate(direction_->activations[activation], x);
}

// Gates and peepholes are in the order input, output, forget, and then the candidate.
State Cell::lstm_step(Expr sums, Expr cell) const {
  const Exprs parts = split_evenly(sums, -1, 4);
  const Expr admit = gate(0, plus(parts[0], product_or_zero(cell, peepholes_[0])));
  Expr next = admit * gate(1, parts[3]);
  if (cell) {
    const bool coupled = node_->int_attr("input_forget") != 0;
    next = next + cell * (coupled ? 1.0 - admit : gate(0, plus(parts[2], product_or_zero(cell, peepholes_[2]))));
  }
  const Expr emit = gate(0, plus(parts[1], product_or_zero(next, peepholes_[1])));
  return {emit * activate(direction_->activations[2], next), next};
}

// Gates are in the order update, reset, candidate.
Expr Cell::gru_step(Expr projection, Expr recurrent, Expr hidden) const {
  const Exprs own = split_evenly(projection, -1, 3);
  const Exprs fed = recurrent ? split_evenly(recurrent, -1, recurrent.size(-1) / hidden_) : Exprs(3);
  const Expr update = gate(0, plus(own[0], fed[0]));
  const Expr reset = gate(0, plus(own[1], fed[1]));
  Expr memory;
  if (resets_after_product()) {
    memory = product_or_zero(reset, hidden ? plus(fed[2], late_bias_) : late_bias_);
  } else if (hidden) {
    memory = matmul(reset * hidden, late_recurrence_);
  }
  const Expr fresh = (1.0 - update) * gate(1, plus(own[2], memory));
  return plus(fresh, product_or_zero(update, hidden));
}

}  // namespace onnxfit::layers
