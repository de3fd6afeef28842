#include "referee/generalize.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "opsets/lower.hpp"
#include "referee/control.hpp"
#include "referee/traits.hpp"

namespace onnxfit::referee {
namespace {

constexpr int plain_rank = 4;

/// A condition for one node's refusal, which narrows whenever a form that it covers is accepted.
class Hypothesis {
 public:
  Hypothesis(Evidence& evidence, const Specimen& subject, Condition context)
      : evidence_(&evidence),
        subject_(subject),
        context_(std::move(context)),
        explainer_(subject.node->op, Doubt::allows) {
    revise();
  }

  [[nodiscard]] const Condition& condition() const { return condition_; }
  bool covers(const Node& node) { return explainer_.holds(condition_, {.node = &node, .opset = subject_.opset}); }

  /// Puts a form to the command, and revises the condition by the answer.
  bool is_refused(const Specimen& specimen) {
    const bool accepted = evidence_->ask(specimen).accepted();
    revise();
    return !accepted;
  }

  /// Tries those that the condition covers.
  void challenge(const std::vector<Specimen>& specimens, int most_refusals) {
    for (size_t i = 0; i < specimens.size() && most_refusals > 0; ++i) {
      if (explainer_.holds(condition_, specimens[i]) && is_refused(specimens[i])) --most_refusals;
    }
  }

 private:
  void revise() {
    const std::vector<Observation>& seen = evidence_->on(subject_.node->op);
    condition_ = explainer_.explain(subject_, seen, context_);
    if (!condition_.empty() || std::ranges::count(seen, Answer::Kind::accepts, &Observation::answer) == 0) return;
    // Its very likeness was accepted elsewhere, so the operator as such is not at fault.
    const std::optional<Ints> dims = subject_.node->output() ? subject_.node->output()->dims() : std::nullopt;
    if (dims) condition_ = {{"output.shape", "==", fmt::format("[{}]", fmt::join(*dims, ", "))}};
  }

  Evidence* evidence_;
  Specimen subject_;
  Condition context_;
  Explainer explainer_;
  Condition condition_;
};

std::vector<Specimen> made(const std::string& op, const std::vector<Variant>& variants) {
  std::vector<Specimen> specimens;
  for (const Variant& variant : variants) {
    std::optional<Specimen> specimen = make_specimen(op, variant, {variant.opset, variant.opset});
    if (specimen) specimens.push_back(*std::move(specimen));
  }
  return specimens;
}

/// Tries the model's other nodes that would be lost, each with as many ancestors as the culprit has.
void challenge_with_siblings(Hypothesis& hypothesis, const Model& model, const Culprit& culprit) {
  constexpr int most_refusals = 2;
  constexpr int most_tries = 8;
  const Node& subject = *culprit.nodes.back();
  const int depth = std::min(static_cast<int>(culprit.nodes.size()) - 1, 3);
  std::set<std::string> forms = {form_key(subject)};
  int refusals = 0;
  // Those far away are the least like it.
  for (size_t i = culprit.among.size(); i-- > 0 && refusals < most_refusals && std::ssize(forms) <= most_tries;) {
    Node& node = *culprit.among[i];
    if (node.op != subject.op || !hypothesis.covers(node) || !forms.insert(form_key(node)).second) continue;
    const Specimen piece = cut_piece(model, with_ancestors(node, culprit.among, depth), culprit.piece.opset);
    refusals += hypothesis.is_refused(piece) ? 1 : 0;
  }
}

void challenge_lone_node(Hypothesis& hypothesis, const Model& model, const Culprit& culprit, int oldest) {
  const Node& node = *culprit.piece.node;
  const int opset = culprit.piece.opset;
  const std::string op = op_at_opset(node, opset);
  std::vector<Variant> forms;
  for (size_t form = 0; form < form_count(op); ++form) forms.push_back({.form = form, .opset = opset});
  const std::vector<Specimen> plain = made(op, forms);

  hypothesis.challenge(plain, 1);
  // Each further refusal would cost the whole time limit.
  if (culprit.answer.kind == Answer::Kind::hangs) return;
  // Those that the condition spares count too: if they are refused, it blames the wrong thing.
  constexpr size_t most_misses = 8;
  const std::vector<Specimen> misses = near_misses(culprit.piece, oldest);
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

void add_producers(Condition& context, const Node& node, const Nodes& piece, const std::string& path, int depth) {
  for (size_t slot = 0; depth > 0 && slot < node.inputs().size(); ++slot) {
    const Node* producer = node.input(slot) ? node.input(slot)->producer() : nullptr;
    if (!is_member(producer, piece) || producer->op.find('\'') != std::string::npos) continue;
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
    std::set<std::string> readers;
    for (const Use& use : node.output(slot) ? node.output(slot)->uses() : std::span<const Use>()) {
      if (is_member(use.node, piece) && use.node->op.find('\'') == std::string::npos) readers.insert(use.node->op);
    }
    const std::string output = slot == 0 ? "output" : fmt::format("outputs[{}]", slot);
    for (const std::string& op : readers)
      context.push_back({fmt::format("any(c.op == '{}' for c in {}.consumers)", op, output)});
  }
  return context;
}

}  // namespace

std::vector<Lesson> general_lessons(Evidence& evidence, const Culprit& culprit) {
  const Node& node = *culprit.nodes.back();
  const int opset = culprit.piece.opset;
  const auto accepts = [&](const char* op, Variant variant) {
    variant.opset = opset;
    const std::optional<Specimen> specimen = make_specimen(op, variant, {opset, opset});
    return !specimen || evidence.ask(*specimen).accepted();
  };
  const char* plain = node.op == "Relu" ? "Sigmoid" : "Relu";
  const auto spoils = [&](const Variant& variant) { return !accepts(plain, variant) && accepts(plain, {}); };

  std::vector<Lesson> lessons;
  const int rank = highest_rank_of(node);
  if (rank > plain_rank && !evidence.has_accepted([&](const Node& other) { return highest_rank_of(other) >= rank; }) &&
      spoils({.rank = rank})) {
    const int most = farthest(plain_rank, rank, [&](int lower) { return accepts(plain, {.rank = lower}); });
    lessons.push_back({"", {{std::string(highest_rank), ">", std::to_string(most)}}});
  }
  if (!is_static(node) && !evidence.has_accepted(std::not_fn(is_static)) &&
      spoils({.batch = Variant::Batch::dynamic})) {
    lessons.push_back({"", {{std::string(all_static), "==", "false"}}});
  }
  for (const DType type : {DType::float16, DType::bfloat16, DType::float64}) {
    const auto has_type = [&](const Node& any) { return std::ranges::count(tensors_of(any), type, &Value::dtype) > 0; };
    if (!has_type(node) || evidence.has_accepted(has_type) || !spoils({.dtype = type})) continue;
    lessons.push_back(
        {"", {{fmt::format("output.dtype == '{0}' or any(t.dtype == '{0}' for t in data_inputs)", dtype_name(type))}}});
  }
  return lessons;
}

std::vector<Lesson> operator_lessons(Evidence& evidence, const Model& model, const Culprit& culprit, int oldest) {
  constexpr size_t most_lessons = 3;
  const int opset = culprit.piece.opset;
  std::vector<Lesson> lessons;
  for (size_t i = culprit.nodes.size(); i-- > 0 && lessons.size() < most_lessons;) {
    const Node& node = *culprit.nodes[i];
    if (culprit.nodes.size() > 1) evidence.ask(cut_piece(model, {culprit.nodes[i]}, opset));
    Hypothesis hypothesis(evidence, {.node = &node, .opset = opset}, context_of(node, culprit.nodes));
    if (culprit.nodes.size() == 1) {
      challenge_lone_node(hypothesis, model, culprit, oldest);
    } else if (lessons.empty()) {
      challenge_with_siblings(hypothesis, model, culprit);
    }
    lessons.push_back({op_at_opset(node, opset), hypothesis.condition(), kind_of(culprit.answer.kind)});
  }
  // A compiler that sees through one view would see through more.
  const auto is_reshape = [](const Node* node) { return node->op == "Reshape"; };
  if (lessons.size() > 1 && lessons.front().kind == Lesson::Kind::refused &&
      std::ranges::none_of(culprit.nodes, is_reshape)) {
    lessons.push_back({lessons.front().op, lessons.front().condition, Lesson::Kind::too_close});
  }
  return lessons;
}

}  // namespace onnxfit::referee
