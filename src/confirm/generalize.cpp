#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "confirm/baseline.hpp"
#include "confirm/culprit.hpp"
#include "confirm/features.hpp"
#include "ops/opsets/export.hpp"
#include "ops/traits.hpp"

namespace onnxfit::confirm {
namespace {

constexpr int plain_rank = 4;

/// A condition for one node's refusal, which narrows whenever a node that it covers is accepted.
class Hypothesis {
 public:
  Hypothesis(Observations& observations, const TestCase& subject, Condition context)
      : observations_(&observations),
        subject_(subject),
        context_(std::move(context)),
        explainer_(subject.node->op, Doubt::allows) {
    revise();
  }

  [[nodiscard]] const Condition& condition() const { return condition_; }
  bool covers(const Node& node) { return explainer_.holds(condition_, {.node = &node, .opset = subject_.opset}); }

  /// Puts a test case to the command, and revises the condition by the answer.
  bool is_refused(const TestCase& test_case) {
    const bool accepted = observations_->ask(test_case).accepted();
    revise();
    return !accepted;
  }

  /// Tries those that the condition covers.
  void challenge(const std::vector<TestCase>& test_cases, int most_refusals) {
    for (size_t i = 0; i < test_cases.size() && most_refusals > 0; ++i) {
      if (explainer_.holds(condition_, test_cases[i]) && is_refused(test_cases[i])) --most_refusals;
    }
  }

 private:
  void revise() {
    const std::vector<Observation>& seen = observations_->on(subject_.node->op);
    condition_ = explainer_.explain(subject_, seen, context_);
    if (!condition_.empty() || std::ranges::count(seen, Answer::Kind::accepts, &Observation::answer) == 0) return;
    // An equal node was accepted elsewhere, so the operator as such is not at fault.
    const std::optional<Ints> dims = subject_.node->output() ? subject_.node->output()->dims() : std::nullopt;
    if (dims) condition_ = {{"output.shape", "==", fmt::format("[{}]", fmt::join(*dims, ", "))}};
  }

  Observations* observations_;
  TestCase subject_;
  Condition context_;
  Explainer explainer_;
  Condition condition_;
};

std::vector<TestCase> made(OpId op, const std::vector<Variant>& variants) {
  std::vector<TestCase> test_cases;
  for (const Variant& variant : variants) {
    std::optional<TestCase> test_case = make_test_case(op, variant, {variant.opset, variant.opset});
    if (test_case) test_cases.push_back(*std::move(test_case));
  }
  return test_cases;
}

/// Tries the model's other nodes that would be lost, each with as many ancestors as the culprit has.
void challenge_with_siblings(Hypothesis& hypothesis, const CanonicalModel& model, const Culprit& culprit) {
  constexpr int most_refusals = 2;
  constexpr int most_tries = 8;
  const Node& subject = *culprit.nodes.back();
  const int depth = std::min(static_cast<int>(culprit.nodes.size()) - 1, 3);
  std::set<std::string> keys = {signature_key(subject)};
  int refusals = 0;
  // Those far away are the least like it.
  for (size_t i = culprit.among.size(); i-- > 0 && refusals < most_refusals && std::ssize(keys) <= most_tries;) {
    Node& node = *culprit.among[i];
    if (node.op != subject.op || !hypothesis.covers(node) || !keys.insert(signature_key(node)).second) continue;
    const TestCase piece = cut_piece(model, with_ancestors(node, culprit.among, depth), culprit.piece.opset);
    refusals += hypothesis.is_refused(piece) ? 1 : 0;
  }
}

void challenge_single_node(Hypothesis& hypothesis, const CanonicalModel& model, const Culprit& culprit, int oldest) {
  const Node& node = *culprit.piece.node;
  const int opset = culprit.piece.opset;
  const OpId op = op_at_opset(node, opset);
  std::vector<Variant> variants;
  for (size_t i = 0; i < templates_of(op).size(); ++i) variants.push_back({.template_index = i, .opset = opset});
  const std::vector<TestCase> plain = made(op, variants);

  hypothesis.challenge(plain, 1);
  // Each further refusal would cost the whole time limit.
  if (culprit.answer.kind == Answer::Kind::hangs) return;
  // Those that the condition spares count too: if they are refused, it blames the wrong thing.
  constexpr size_t most_misses = 8;
  const std::vector<TestCase> misses = near_misses(culprit.piece, oldest);
  for (size_t i = 0; i < std::min(misses.size(), most_misses); ++i) hypothesis.is_refused(misses[i]);
  challenge_with_siblings(hypothesis, model, culprit);
  if (const Value* input = node.input(0); input && input->rank() && !hypothesis.condition().empty()) {
    const auto rank = static_cast<int>(*input->rank());
    hypothesis.challenge(made(op, {{.opset = opset, .dtype = input->dtype()}, {.opset = opset, .rank = rank}}), 2);
  }
  // Answers that are already known count among these.
  hypothesis.challenge(plain, 3);
}

bool is_member(const Node* node, const Nodes& nodes) { return std::ranges::find(nodes, node) != nodes.end(); }

/// The profile language has no escapes.
bool can_quote(OpId op) { return std::ranges::count(op.name(), '\'') == 0; }

void add_producers(Condition& context, const Node& node, const Nodes& piece, const std::string& path, int depth) {
  for (size_t slot = 0; depth > 0 && slot < node.inputs().size(); ++slot) {
    const Node* producer = node.input(slot) ? node.input(slot)->producer() : nullptr;
    if (!is_member(producer, piece) || !can_quote(producer->op)) continue;
    const std::string step = path + (slot == 0 ? "input" : fmt::format("inputs[{}]", slot)) + ".producer.";
    context.push_back({step + "op", "==", fmt::format("'{}'", producer->op)});
    add_producers(context, *producer, piece, step, depth - 1);
  }
}

/// The neighbours that a node has in the piece.
Condition context_of(const Node& node, const Nodes& piece) {
  Condition context;
  add_producers(context, node, piece, "", 3);
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    std::set<OpId> readers;
    for (const Use& use : node.output(slot) ? node.output(slot)->uses() : std::span<const Use>()) {
      if (is_member(use.node, piece) && can_quote(use.node->op)) readers.insert(use.node->op);
    }
    const std::string output = slot == 0 ? "output" : fmt::format("outputs[{}]", slot);
    for (const OpId op : readers)
      context.push_back({fmt::format("any(c.op == '{}' for c in {}.consumers)", op, output)});
  }
  return context;
}

}  // namespace

std::vector<Constraint> general_constraints(Observations& observations, const Culprit& culprit) {
  const Node& node = *culprit.nodes.back();
  const int opset = culprit.piece.opset;
  const auto accepts = [&](OpId op, Variant variant) {
    variant.opset = opset;
    const std::optional<TestCase> test_case = make_test_case(op, variant, {opset, opset});
    return !test_case || observations.ask(*test_case).accepted();
  };
  const OpId plain = node.op == "Relu" ? OpId("Sigmoid") : "Relu";
  const auto spoils = [&](const Variant& variant) { return !accepts(plain, variant) && accepts(plain, {}); };

  std::vector<Constraint> constraints;
  const int rank = highest_rank_of(node);
  if (rank > plain_rank &&
      !observations.has_accepted([&](const Node& other) { return highest_rank_of(other) >= rank; }) &&
      spoils({.rank = rank})) {
    const int most = farthest(plain_rank, rank, [&](int lower) { return accepts(plain, {.rank = lower}); });
    constraints.push_back({{}, {{std::string(highest_rank), ">", std::to_string(most)}}});
  }
  if (!is_static(node) && !observations.has_accepted(std::not_fn(is_static)) &&
      spoils({.batch = Variant::Batch::dynamic})) {
    constraints.push_back({{}, {{std::string(all_static), "==", "false"}}});
  }
  for (const DType type : {DType::float16, DType::bfloat16, DType::float64}) {
    const auto has_type = [&](const Node& any) { return std::ranges::count(tensors_of(any), type, &Value::dtype) > 0; };
    if (!has_type(node) || observations.has_accepted(has_type) || !spoils({.dtype = type})) continue;
    constraints.push_back(
        {{}, {{fmt::format("output.dtype == '{0}' or any(t.dtype == '{0}' for t in data_inputs)", dtype_name(type))}}});
  }
  return constraints;
}

std::vector<Constraint> operator_constraints(Observations& observations, const CanonicalModel& model,
                                             const Culprit& culprit, int oldest) {
  constexpr size_t most_constraints = 3;
  const int opset = culprit.piece.opset;
  std::vector<Constraint> constraints;
  for (size_t i = culprit.nodes.size(); i-- > 0 && constraints.size() < most_constraints;) {
    const Node& node = *culprit.nodes[i];
    if (culprit.nodes.size() > 1) observations.ask(cut_piece(model, {culprit.nodes[i]}, opset));
    Hypothesis hypothesis(observations, {.node = &node, .opset = opset}, context_of(node, culprit.nodes));
    if (culprit.nodes.size() == 1) {
      challenge_single_node(hypothesis, model, culprit, oldest);
    } else if (constraints.empty()) {
      challenge_with_siblings(hypothesis, model, culprit);
    }
    constraints.push_back({op_at_opset(node, opset), hypothesis.condition(), kind_of(culprit.answer.kind)});
  }
  // A compiler that sees through one view would see through more.
  if (constraints.size() > 1 && constraints.front().kind == Constraint::Kind::refused &&
      std::ranges::none_of(culprit.nodes, [](const Node* node) { return is_view(*node); })) {
    constraints.push_back({constraints.front().op, constraints.front().condition, Constraint::Kind::too_close});
  }
  return constraints;
}

}  // namespace onnxfit::confirm
