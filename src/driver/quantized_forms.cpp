#include "driver/quantized_forms.hpp"

#include <algorithm>

#include "base/progress.hpp"
#include "ir/copy.hpp"
#include "ops/infer.hpp"
#include "ops/quantized.hpp"
#include "ops/saturation.hpp"
#include "quant/group.hpp"
#include "rewrite/legalizer.hpp"
#include "rewrite/patch.hpp"
#include "rewrite/separate.hpp"
#include "rules/quantized_forms.hpp"
#include "runtime/isolated_session.hpp"
#include "target/node_rules.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

using Cause = Legality::Cause;

/// The first in which ONNX's own quantizers have 16-bit and 4-bit codes.
constexpr int wide_types_opset = 21;
constexpr std::string_view as_contrib_rule = "quantize-as-contrib";
constexpr std::string_view copy_rule = "copy-dequantizer";

class Converter {
 public:
  Converter(Fitting& fitting, const Target& target, const Rulebook& rules)
      : fitting_(&fitting), graph_(fitting.model.graph.get()), target_(&target), rules_(&rules) {}

  void run() {
    for_each_node([&](Node& node) { return make_standard(node); });
    raise_opset();
    for_each_node([&](Node& node) { return make_contrib(node); });
    for_each_node([&](Node& node) { return copy_dequantizer(node); });
    if (target_->profile().quantization.explicit_relu) for_each_node([&](Node& node) { return write_out_relu(node); });
    // Changing types alone keeps the user's form, so it is tried first. A new form may then want other types.
    change_types();
    if (for_each_node([&](Node& node) { return merge_group(node); })) change_types();
    if (for_each_node([&](Node& node) { return make_group(node); })) change_types();
    dissolve_refused_pairs();
  }

  bool break_refused_groups() {
    std::vector<Node*> pairs;
    for (Node* node : graph_->all_nodes()) {
      const std::optional<QdqGroup> group = qdq_group(*node);
      if (!group || !is_refused_group(node)) continue;
      std::vector<Node*> choices = group->quantizers;
      choices.push_back(group->dequantizers[0]->input(0)->producer());
      const auto pair =
          std::ranges::find_if(choices, [&](Node* first) { return starts_pair(first) && can_dissolve(*first); });
      if (pair != choices.end()) pairs.push_back(*pair);
    }
    dissolve(pairs);
    return !pairs.empty();
  }

 private:
  /// What the legalizer removes with a copy of a constant is no reason to convert.
  [[nodiscard]] Cause cause(const Node& node, int opset) const {
    const Legality legality = target_->check(node, opset);
    const bool is_separated = legality.cause == Cause::differs && is_separable(node, legality, *target_, opset);
    return is_separated ? Cause::none : legality.cause;
  }
  [[nodiscard]] Cause cause(const Node& node) const { return cause(node, fitting_->device_opset); }
  [[nodiscard]] bool is_legal(const Node& node) const { return cause(node) == Cause::none; }

  /// For a reason that another form may remove. Shapes are the same in all forms.
  [[nodiscard]] bool is_refused(const Node& node) const {
    const Cause found = cause(node);
    return found != Cause::none && found != Cause::dynamic_shape && found != Cause::rank && found != Cause::size;
  }

  /// A profile that takes all it does not deny has not thereby promised ONNX Runtime's own operators.
  [[nodiscard]] bool may_write(const Node& node) const {
    return node.op.domain().empty() || target_->profile().rules->ops.contains(node.op.name());
  }

  bool can_fit(const Node& node) {
    if (is_legal(node)) return true;
    if (!legalizer_) legalizer_.emplace(*rules_, *target_, fitting_->device_opset, Graph(), evaluate_on_runtime);
    return legalizer_->can_fit(node);
  }

  bool record(std::string_view rule, size_t count) {
    if (count > 0) fitting_->applied_rules[std::string(rule)] += count;
    return count > 0;
  }

  /// Returns whether any node changed.
  bool for_each_node(const std::function<bool(Node&)>& convert) {
    bool changed = false;
    for (Node* node : graph_->all_nodes()) {
      checkpoint();
      if (!node->is_erased() && !node->on_host) changed |= convert(*node);
    }
    return changed;
  }

  /// Applies the first rule whose patch is `wanted`.
  bool apply_rule(Node& node, const std::function<bool(const std::vector<Node*>&)>& wanted) {
    for (const Rule* rule : rules_->find(Rule::Kind::lowering, node.op)) {
      const Attempt result = attempt(*rule, node);
      if (!result.patch || !rules_->allows(*rule, 0) || !wanted(result.patch->graph.nodes())) continue;
      commit(*result.patch, node, rule->name);
      return record(rule->name, 1);
    }
    return false;
  }

  bool make_standard(Node& node) {
    if (!is_quantizer(node) || node.op.domain().empty() || !is_refused(node)) return false;
    return apply_rule(node,
                      [](const std::vector<Node*>& nodes) { return !nodes.empty() && is_quantizer(*nodes.back()); });
  }

  void raise_opset() {
    if (fitting_->device_opset >= wide_types_opset || target_->max_opset() < wide_types_opset) return;
    const auto needs_it = [&](Node* node) {
      if (!is_quantizer(*node) || cause(*node) != Cause::opset) return false;
      return is_legal_in_some_type(*node, wide_types_opset);
    };
    if (std::ranges::any_of(graph_->all_nodes(), needs_it)) fitting_->device_opset = wide_types_opset;
  }

  /// For a target that has those types only in ONNX Runtime's quantizers, at the opset that it reads.
  bool make_contrib(Node& node) {
    if (!is_quantizer(node) || !node.op.domain().empty() || cause(node) != Cause::opset) return false;
    const bool says_more = node.int_attr("block_size") != 0 || node.int_attr("precision", 0) != 0 ||
                           (!node.input(2) && is_quantize(node)) || node.input(1)->dtype() != DType::float32 ||
                           (is_quantize(node) ? node.input(0) : node.output())->dtype() != DType::float32;
    if (says_more) return false;
    const OpId op = std::exchange(node.op, OpId::intern("com.microsoft", node.op.type()));
    Attributes attributes = std::exchange(node.attributes, {{"axis", node.int_attr("axis", 1)}});
    if (may_write(node) && is_legal(node)) {
      node.origin.merge({.rules = {as_contrib_rule}});
      return record(as_contrib_rule, 1);
    }
    node.op = op;
    node.attributes = std::move(attributes);
    return false;
  }

  /// The readers of an output get a DequantizeLinear of their own, if the target takes that.
  bool copy_dequantizer(Node& node) {
    if (!is_dequantize(node) || !node.output() || !node.output()->is_output() || !is_refused(node)) return false;
    Value& output = *node.output();
    std::vector<Use> readers;
    std::ranges::copy_if(output.uses(), std::back_inserter(readers),
                         [](const Use& use) { return !use.node->is_return(); });
    if (readers.empty()) return false;
    Node& copy =
        Copier(node.graph(), [](const Value& value) -> Value& { return const_cast<Value&>(value); }).copy(node, &node);
    for (const Use& use : readers) use.node->set_input(use.slot, copy.output());
    if (!is_legal(copy)) {
      copy.output()->replace_uses_with(output);
      node.graph().erase(copy);
      return false;
    }
    copy.name = graph_->unique_name(node.name + "_inside");
    copy.output()->name = graph_->unique_name(output.name + "_inside");
    copy.origin.merge({.rules = {copy_rule}});
    return record(copy_rule, 1);
  }

  bool write_out_relu(Node& node) {
    const auto is_wanted = [&](const Node& made) { return is_legal(made); };
    return is_refused(node) && restore_relu(node, is_wanted) && record(restore_relu_rule, 1);
  }

  [[nodiscard]] NodeTest refuses_types(int opset) const {
    return [this, opset](const Node& node) {
      const Cause found = cause(node, opset);
      return found == Cause::dtype || found == Cause::constraint || found == Cause::differs || found == Cause::unknown;
    };
  }

  void change_types() { record(signedness_rule, choose_signedness(*graph_, refuses_types(fitting_->device_opset))); }

  /// Tries a copy of the node, and does not count what converting its operands would cost.
  [[nodiscard]] bool is_legal_in_some_type(const Node& node, int opset) const {
    const Cause found = cause(node, opset);
    if (found == Cause::none || found == Cause::op) return found == Cause::none;
    Graph alone;
    Copier copier(alone);
    const Node& copy = copier.copy(node);
    const NodeTest refused = refuses_types(opset);
    choose_signedness(alone, [&](const Node& other) { return &other == &copy && refused(other); });
    return target_->check(copy, opset).legal();
  }

  bool merge_group(Node& node) {
    const std::optional<QdqGroup> group = qdq_group(node);
    const auto is_member_refused = [&](const Node* member) { return is_refused(*member); };
    if (!group || (!is_refused(node) && std::ranges::none_of(group->members(), is_member_refused))) return false;
    // Codes are of no use to the target if it cannot make them.
    const bool has_codes =
        !is_refused(*group->dequantizers[0]) && std::ranges::none_of(group->quantizers, is_member_refused);
    if (has_codes && select_codes(node, [&](const Node& made) { return is_legal(made); }))
      return record(select_codes_rule, 1);
    const auto is_wanted = [&](const Node& made) {
      return has_codes && may_write(made) && is_legal_in_some_type(made, fitting_->device_opset);
    };
    return group_as_qlinear(node, is_wanted) && record(group_as_qlinear_rule, 1);
  }

  bool make_group(Node& node) {
    if (!is_qlinear(node)) {
      if (selected_inputs(node).empty() || !is_integer(node.input(0)->dtype())) return false;
      // Between quantizers that will be dissolved, codes would need a Cast on either side.
      const Node* source = node.input(0)->producer();
      if (!is_refused(node) && !(source && is_quantize(*source) && is_refused(*source))) return false;
      return select_reals(node, [&](const Node& made) { return can_fit(made); }) && record(select_reals_rule, 1);
    }
    const bool refused = is_refused(node);
    if (!refused && (!may_saturate(node) || node.origin.rules.empty())) return false;
    return apply_rule(node, [&](const std::vector<Node*>& nodes) {
      const auto suits = [&](const Node* made) {
        return refused ? is_quantizer(*made) || can_fit(*made) : is_legal(*made);
      };
      return std::ranges::any_of(nodes, [](const Node* made) { return is_dequantize(*made); }) &&
             std::ranges::all_of(nodes, suits);
    });
  }

  /// The target refuses it for a reason that it would not have as a float operator.
  [[nodiscard]] bool is_refused_group(const Node* node) const {
    if (!node || !qdq_group(*node) || !is_refused(*node)) return false;
    Graph alone;
    Copier copier(alone);
    const int opset = fitting_->device_opset;
    return target_->check(copier.copy(*node), opset).need != target_->check(*node, opset).need;
  }

  /// A QuantizeLinear of activations that only DequantizeLinears read. Dissolving them all leaves no Cast.
  static bool starts_pair(const Node* node) {
    const auto dequantizes = [](const Use& use) { return use.slot == 0 && is_dequantize(*use.node); };
    return node && is_quantize(*node) && !node->input(0)->known &&
           std::ranges::all_of(node->output()->uses(), dequantizes);
  }

  /// The legalizer would dissolve these too, but only after it had judged their operators as quantized ones, and had
  /// split them up or left them to the host.
  void dissolve_refused_pairs() {
    std::vector<Node*> pairs;
    for (Node* node : graph_->all_nodes()) {
      if (node->on_host || !starts_pair(node) || !is_refused(*node)) continue;
      bool blocks = is_refused_group(node->input(0)->producer());
      for (const Use& use : node->output()->uses()) {
        for (const Use& reader : use.node->output()->uses()) blocks = blocks || is_refused_group(reader.node);
      }
      if (blocks && can_dissolve(*node)) pairs.push_back(node);
    }
    dissolve(pairs);
  }

  static bool is_arithmetic(const std::vector<Node*>& nodes) {
    return std::ranges::none_of(nodes, [](const Node* made) { return is_quantizer(*made); });
  }

  /// Casts do not count, since those of a pair cancel.
  bool can_dissolve(const Node& quantize) {
    return std::ranges::any_of(rules_->find(Rule::Kind::lowering, quantize.op), [&](const Rule* rule) {
      const Attempt result = attempt(*rule, quantize);
      const std::vector<Node*> nodes = result.patch ? result.patch->graph.nodes() : std::vector<Node*>();
      return result.patch && is_arithmetic(nodes) &&
             std::ranges::all_of(nodes, [&](const Node* made) { return has(made, Trait::cast) || can_fit(*made); });
    });
  }

  void dissolve(const std::vector<Node*>& pairs) {
    if (pairs.empty()) return;
    for (Node* quantize : pairs) {
      if (quantize->is_erased()) continue;
      const std::vector<Use> readers(quantize->output()->uses().begin(), quantize->output()->uses().end());
      apply_rule(*quantize, is_arithmetic);
      for (const Use& use : readers) apply_rule(*use.node, is_arithmetic);
    }
    const auto legal = [&](const Node& node) { return is_legal(node); };
    simplify(*graph_, *rules_, {.policy = {*target_, legal}, .evaluator = evaluate_on_runtime},
             fitting_->applied_rules);
  }

  Fitting* fitting_;
  Graph* graph_;
  const Target* target_;
  const Rulebook* rules_;
  std::optional<Legalizer> legalizer_;
};

bool can_cast(Value& from, DType to, const Target& target, int opset) {
  Graph alone;
  Node& cast = alone.add_node("Cast", {&alone.add_input({}, from.type)});
  cast.attributes.set({"to", static_cast<int64_t>(to)});
  alone.add_output(cast.add_output());
  infer(cast);
  return target.check(cast, opset).legal();
}

}  // namespace

void convert_quantized_forms(Fitting& fitting, const Target& target, const Rulebook& rules) {
  const auto has_codes = [](Node* node) { return !quantized_tensors(*node).empty(); };
  if (std::ranges::any_of(fitting.model.graph->all_nodes(), has_codes)) Converter(fitting, target, rules).run();
}

bool break_refused_groups(Fitting& fitting, const Target& target, const Rulebook& rules) {
  return Converter(fitting, target, rules).break_refused_groups();
}

void keep_edge_quantizers_on_host(Fitting& fitting, const Target& target) {
  const int opset = fitting.device_opset;
  for (Node* node : fitting.model.graph->nodes()) {
    if (!is_quantizer(*node) || !node->input(0) || !node->output()) continue;
    Value& input = *node->input(0);
    const Value& output = *node->output();
    if (!(is_dequantize(*node) ? input.is_input() : output.is_output()) || target.check(*node, opset).legal()) continue;
    // It would take an operator along to the host.
    const bool is_in_group = is_dequantize(*node) ? !is_only_quantized(output) : !producing_dequantize(&input);
    if (is_in_group && target.profile().partition.keep_qdq_groups) continue;
    if (!can_cast(input, output.dtype(), target, opset)) node->on_host = true;
  }
}

}  // namespace onnxfit
