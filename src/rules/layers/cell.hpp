#pragma once

#include <vector>

#include "rules/layers/activation.hpp"

namespace onnxfit::layers {

/// One direction of a recurrent layer. Its operands are time-major, and keep a directions axis of size 1.
/// With size 2, the states and the steps of both directions have that axis in front.
struct Direction {
  Exprs operands;
  std::vector<Activation> activations;
  bool backward = false;
};

/// The hidden state, then an LSTM's cell state: [batch, hidden] each, or omitted while they are zero.
using State = Exprs;
size_t state_count(const Node& node);

/// The arithmetic of one step of an LSTM, a GRU or an RNN.
class Cell {
 public:
  enum Slot : uint8_t { input, weights, recurrence, bias, lengths, initial_h, initial_c, peepholes, slot_count };

  Cell(const Node& node, const Direction& direction);

  /// The input's share of the gates at all steps, from one product: [steps * batch, directions * gates * hidden].
  [[nodiscard]] Expr projections() const;
  [[nodiscard]] State initial_state() const;
  [[nodiscard]] State step(Expr projection, const State& state) const;
  /// The same cell, for steps that are written in a body.
  [[nodiscard]] Cell inside(Builder& body) const;

 private:
  [[nodiscard]] bool resets_after_product() const;
  [[nodiscard]] Expr operand(Slot slot) const;
  [[nodiscard]] Expr gate(size_t activation, Expr x) const;
  [[nodiscard]] State lstm_step(Expr sums, Expr cell) const;
  [[nodiscard]] Expr gru_step(Expr projection, Expr recurrent, Expr hidden) const;

  const Node* node_;
  const Direction* direction_;
  int64_t hidden_;
  Expr recurrence_;
  Expr bias_;
  /// What a GRU applies only once its reset gate is known.
  Expr late_recurrence_;
  Expr late_bias_;
  Exprs peepholes_;
};

}  // namespace onnxfit::layers
