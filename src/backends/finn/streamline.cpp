#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "backends/finn/design.hpp"
#include "backends/finn/layers.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "ops/qonnx.hpp"
#include "ops/traits.hpp"

namespace onnxfit::finn {
namespace {

constexpr size_t longest_trail = 32;

bool has_weights(const Node& node) { return is_heavy(node) || qonnx_op(node) == "XnorPopcountMatMul"; }

/// The host does these more cheaply, so the device takes them only to reach weights or a quantizer.
bool is_costly(const Node& node) {
  return (node.op == "Mul" && !node.constant_input(0) && !node.constant_input(1)) ||
         (node.op == "Resize" && node.string_attr("mode") != "nearest") || node.op == "Expand" || is_rounding(node);
}

bool has_static_outputs(const Node& node) {
  return std::ranges::all_of(node.outputs(), [](const Value* output) {
    return output && output->dims() && element_count(*output->dims()) > 0;
  });
}

/// The nodes that pass a test, and all that they depend on.
std::unordered_set<const Node*> leading_to(const std::vector<Node*>& nodes, bool (*test)(const Node&)) {
  std::unordered_set<const Node*> found;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (test(**node)) found.insert(*node);
    if (!found.contains(*node)) continue;
    for (const Value* operand : (*node)->operands()) found.insert(operand->producer());
  }
  return found;
}

class Streamliner {
 public:
  Streamliner(const CanonicalModel& model, JoinBudget budget, Abilities abilities)
      : model_(&model),
        budget_(budget),
        nodes_(model.graph->nodes()),
        before_weights_(leading_to(nodes_, has_weights)),
        before_quantizer_(leading_to(nodes_, is_quantizer)) {
    design_.circuit.abilities = abilities;
  }

  Design run() && {
    for (const Value* input : model_->graph->inputs()) {
      design_.circuit.name = input->name;
      if (std::optional<Signal> signal = enter_integers(design_.circuit, *input)) define(*input, *std::move(signal));
    }
    for (const Node* node : nodes_) {
      checkpoint();
      try {
        if (!absorbed_.contains(node)) visit(*node);
      } catch (const Refusal& refusal) {
        give_up(*node, refusal);
      }
    }
    if (design_.obstacles.empty()) place_exits();
    return std::move(design_);
  }

 private:
  [[nodiscard]] const Signal* signal_at(const Value* value) const {
    const auto found = signals_.find(value);
    return found == signals_.end() ? nullptr : &found->second;
  }

  [[nodiscard]] static bool reads_any(const Node& node, const std::unordered_set<const Node*>& producers) {
    return std::ranges::any_of(node.operands(),
                               [&](const Value* value) { return producers.contains(value->producer()); });
  }

  void define(const Value& value, Signal signal) {
    if (signal.trail.size() > longest_trail)
      signal.trail.erase(signal.trail.begin(), signal.trail.end() - longest_trail);
    if (signal.lanes.size() == 1) {
      signal.lanes.front().name = value.name;
      signal.lanes.front().is_partial = false;
      signal.join = nullptr;
    } else if (!signal.join) {
      signal.join = value.producer();
    }
    signals_.insert_or_assign(&value, std::move(signal));
  }

  void visit(const Node& node) {
    design_.circuit.name = node.name.empty() && node.output() ? node.output()->name : node.name;
    design_.circuit.origin = node.origin;
    const std::vector<Value*> operands = node.operands();
    const auto on_host = [&](const Value* value) { return !value->constant() && !signal_at(value); };
    if (reads_any(node, tail_)) {
      tail_.insert(&node);
    } else if (reads_any(node, blocked_)) {
      // Starting afresh at the next quantizer finds the obstacles after this one.
      if (!try_entering(node)) blocked_.insert(&node);
    } else if (std::ranges::none_of(operands, [&](const Value* value) { return signal_at(value); })) {
      visit_on_host(node);
    } else if (const auto stray = std::ranges::find_if(operands, on_host); stray != operands.end()) {
      throw unquantized(**stray);
    } else {
      visit_on_device(node);
    }
  }

  static Refusal unquantized(const Value& value) {
    const std::string place = value.producer() ? "after " + value.producer()->label() : "at the model's input";
    return {"its inputs must be quantized",
            fmt::format("the lane {} is float; a quantizer on it, {}, would fix it", in_quotes(value.name), place)};
  }

  bool try_entering(const Node& node) {
    const std::optional<Quantizer> quantizer = has_static_outputs(node) ? read_quantizer(node) : std::nullopt;
    std::optional<Signal> signal = quantizer ? enter_quantized(design_.circuit, node, *quantizer) : std::nullopt;
    if (!signal) return false;
    define(*node.output(), *std::move(signal));
    design_.head.push_back(&node);
    return true;
  }

  void visit_on_host(const Node& node) {
    if (try_entering(node)) return;
    if (has_weights(node)) {
      const std::vector<Value*> operands = node.operands();
      const auto varying = std::ranges::find(operands, nullptr, &Value::constant);
      throw unquantized(varying == operands.end() ? *operands.front() : **varying);
    }
    design_.head.push_back(&node);
  }

  void visit_on_device(const Node& node) {
    if (!has_static_outputs(node) || !node.bodies().empty()) {
      throw Refusal{"results must have static sizes above zero, and there must be no control flow", "", true};
    }
    if (is_costly(node) && !before_weights_.contains(&node) && !before_quantizer_.contains(&node)) {
      throw Refusal{"no weights or quantizer come after it", "", true};
    }
    std::vector<const Signal*> inputs;
    for (const Value* input : node.inputs()) inputs.push_back(signal_at(input));
    if ((is_quantizer(node) || is_rounding(node)) && inputs.front()) {
      Signal x = *inputs.front();
      x.view.dims = *node.output()->dims();
      finish_quantizer(node, quantized(node, std::move(x)));
      return;
    }
    if (is_max_pool(node) && inputs.front() && try_pooling_later(node, *inputs.front())) return;
    std::vector<Signal> outputs = follow(design_.circuit, node, inputs);
    for (size_t slot = 0; slot < outputs.size(); ++slot) {
      outputs[slot].trail.push_back(&node);
      define(*node.output(slot), std::move(outputs[slot]));
    }
  }

  Quantized quantized(const Node& node, Signal x) {
    const std::optional<Quantizer> quantizer = is_rounding(node) ? rounding_quantizer(node) : read_quantizer(node);
    if (!quantizer) throw Refusal{"a quantizer must give integers, and its parameters must be constant", "", true};
    design_.circuit.origin = {};
    for (const Node* earlier : x.trail) design_.circuit.origin.merge(earlier->origin);
    design_.circuit.origin.merge(node.origin);
    return quantize(design_.circuit, std::move(x), *quantizer, budget_);
  }

  void finish_quantizer(const Node& node, Quantized result) {
    // Verification can only compare codes that lie in order.
    if (result.hint && result.signal.view.places && before_weights_.contains(&node)) {
      result.signal = with_blocks_in_place(design_.circuit, result.signal).value_or(result.signal);
    }
    if (result.hint && !result.signal.view.places) {
      result.hint->tensor = node.output()->name;
      result.hint->stride = result.signal.view.stride;
      result.signal.lanes.front().stream->hint = result.hint;
    }
    define(*node.output(), std::move(result.signal));
  }

  /// A maximum commutes with a rising quantizer. Pooling the codes is narrower, and works after any join.
  bool try_pooling_later(const Node& pool, Signal x) {
    const bool pools_codes = x.lanes.size() == 1 && x.lanes.front().stream->holds_codes() && x.is_monotone();
    if (pools_codes || pool.is_output_used(1)) return false;
    std::vector<const Node*> later;
    const Node* next = pool.output()->sole_consumer();
    for (; next && next->is_any("Relu Clip") && elementwise_of(*next); next = next->output()->sole_consumer()) {
      x = follow_elementwise(design_.circuit, *elementwise_of(*next), std::move(x));
      later.push_back(next);
    }
    const std::optional<Quantizer> quantizer = next ? read_quantizer(*next) : std::nullopt;
    const auto rises = [](const Quantizer::Channel& channel) { return channel.scale > 0 && channel.out_scale > 0; };
    if (!quantizer || !std::ranges::all_of(quantizer->channels, rises)) return false;
    const Ints dims = *next->output()->dims();
    const int64_t axis = qonnx_op(pool).empty() ? 1 : 3;
    const bool is_per_channel =
        varying_axis(quantizer->dims, std::ssize(dims)) == axis && std::ssize(quantizer->channels) == x.view.dims[axis];
    if (dims.size() != x.view.dims.size() || (quantizer->channels.size() > 1 && !is_per_channel)) return false;
    if (pool.op == "ReduceMax" && quantizer->channels.size() > 1) return false;

    x.trail.insert(x.trail.end(), later.begin(), later.end());
    Quantized result = quantized(*next, std::move(x));
    const double bias = result.signal.biases.front();
    design_.circuit.origin = pool.origin;
    result.signal = max_pool(design_.circuit, pool, std::move(result.signal));
    result.signal.view.dims = dims;
    if (result.hint) {
      const double lift =
          std::nearbyint((bias - result.signal.biases.front()) / result.signal.lanes.front().scales.front());
      result.hint->offset -= result.hint->gain * lift;
    }
    finish_quantizer(*next, std::move(result));
    absorbed_.insert(later.begin(), later.end());
    absorbed_.insert(next);
    return true;
  }

  /// The host may finish what the device cannot, unless the network's real work is still to come.
  void give_up(const Node& node, const Refusal& refusal) {
    if (before_weights_.contains(&node) ||
        (!refusal.is_foreign && !is_costly(node) && before_quantizer_.contains(&node))) {
      const Node& culprit = refusal.culprit ? *refusal.culprit : node;
      if (blamed_.insert(&culprit).second) {
        const std::string where = refusal.culprit ? fmt::format("at {}, ", node.label()) : "";
        design_.obstacles.push_back(
            {culprit.op.name(), model_->source_names(culprit), refusal.need, where + refusal.found});
      }
      if (!try_entering(node)) blocked_.insert(&node);
      return;
    }
    design_.notes.push_back(fmt::format("{} and what follows stay on the host: {}.", node.label(), refusal.need));
    tail_.insert(&node);
  }

  /// The host gets a tensor by scaling its streams, or else by running the node that gave it.
  void need_on_host(const Value& value) {
    const Signal* signal = signal_at(&value);
    if (!signal || !value.producer() || !needed_.insert(&value).second) return;
    if (signal->is_affine() && !signal->view.places) return;
    tail_.insert(value.producer());
  }

  void add_exit(const Value& value) {
    Circuit& circuit = design_.circuit;
    circuit.name = value.name;
    circuit.origin = value.producer()->origin;
    const Signal x = merge_lanes(circuit, signals_.at(&value));
    Stream* sum = nullptr;
    for (const Lane& lane : x.lanes) {
      Stream* term = circuit.on_host(Stream::Kind::multiply, {lane.stream}, lane.scales);
      sum = sum ? circuit.on_host(Stream::Kind::add, {sum, term}) : term;
    }
    sum = circuit.on_host(Stream::Kind::offset, {sum}, x.biases);
    design_.exits.push_back({&value, sum, x.view.stride, circuit.origin});
    if (x.lanes.size() == 1) return;
    design_.notes.push_back(
        fmt::format("The lanes of {} have unrelated scales and no quantizer follows, so the host "
                    "adds them; a quantizer on it would keep the sum on the device.",
                    in_quotes(value.name)));
  }

  void place_exits() {
    for (const Value* output : model_->graph->outputs()) need_on_host(*output);
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      if (!tail_.contains(*node)) continue;
      for (const Value* operand : (*node)->operands()) need_on_host(*operand);
    }
    const std::unordered_set<const Node*> head(design_.head.begin(), design_.head.end());
    for (const Node* node : nodes_) {
      if (head.contains(node)) continue;
      if (tail_.contains(node)) design_.tail.push_back(node);
      for (const Value* output : node->outputs()) {
        if (needed_.contains(output) && !tail_.contains(node)) add_exit(*output);
      }
    }
  }

  const CanonicalModel* model_;
  JoinBudget budget_;
  std::vector<Node*> nodes_;
  std::unordered_set<const Node*> before_weights_;
  std::unordered_set<const Node*> before_quantizer_;

  Design design_;
  std::unordered_map<const Value*, Signal> signals_;
  /// Dealt with ahead of their turn.
  std::unordered_set<const Node*> absorbed_;
  std::unordered_set<const Node*> tail_;
  /// Obstacles, and what follows them up to a quantizer.
  std::unordered_set<const Node*> blocked_;
  std::unordered_set<const Node*> blamed_;
  std::unordered_set<const Value*> needed_;
};

}  // namespace

Design streamline(const CanonicalModel& model, JoinBudget budget, Abilities abilities) {
  return Streamliner(model, budget, abilities).run();
}

}  // namespace onnxfit::finn
