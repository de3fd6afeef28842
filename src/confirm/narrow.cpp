#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/text.hpp"
#include "confirm/culprit.hpp"

namespace onnxfit::confirm {
namespace {

/// For shedding nodes from a piece. A refusal that takes hundreds of nodes stays larger than it must.
constexpr int most_shedding_runs = 40;

/// Puts work on constants just before its first reader, so that a stage's beginnings have inputs.
void defer_constant_work(Nodes& nodes) {
  std::unordered_map<const Node*, size_t> places;
  std::set<const Node*> constant;
  for (const Node* node : nodes) {
    places.emplace(node, places.size());
    const auto is_constant = [&](const Value* value) {
      return value->constant() || constant.contains(value->producer());
    };
    if (std::ranges::all_of(node->operands(), is_constant)) constant.insert(node);
  }
  for (const Node* node : constant) places[node] = nodes.size();
  for (size_t i = nodes.size(); i-- > 0;) {
    for (const Value* operand : nodes[i]->operands()) {
      const Node* source = operand->producer();
      if (constant.contains(source)) places[source] = std::min(places[source], places[nodes[i]]);
    }
  }
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) { return places[node]; });
}

class Narrowing {
 public:
  Narrowing(Observations& observations, const CanonicalModel& model, Nodes nodes, int opset)
      : observations_(&observations),
        model_(&model),
        nodes_(std::move(nodes)),
        opset_(opset),
        refused_(nodes_.size()) {}

  /// Beginnings keep the real inputs, so a refusal there is no artefact of cutting.
  /// Returns the shortest one that is refused.
  Nodes shortest_beginning(const std::string& output) {
    if (const std::optional<size_t> named = node_named_in(output)) {
      try_beginning(*named + 1);
      try_beginning(*named);
    }
    std::vector<size_t> lengths;
    std::set<std::string> keys;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (!observations_->has_accepted_like(*nodes_[i]) && keys.insert(signature_key(*nodes_[i])).second) {
        lengths.push_back(i + 1);
      }
    }
    bisect(lengths);
    try_beginning(refused_ - 1);
    lengths.resize(nodes_.size());
    std::iota(lengths.begin(), lengths.end(), 1);
    bisect(lengths);
    return {nodes_.begin(), nodes_.begin() + refused_};
  }

  std::optional<Culprit> smallest_piece(const Nodes& beginning) {
    for (const int depth : {0, 1, 2, 4, 8}) {
      if (try_piece(with_ancestors(*beginning.back(), beginning, depth))) break;
    }
    if (!culprit_ && !try_piece(beginning)) return std::nullopt;
    int runs = 0;
    for (size_t chunk = culprit_->nodes.size() / 2; chunk > 0; chunk /= 2) {
      for (size_t at = 0; at + 1 < culprit_->nodes.size() && runs < most_shedding_runs; ++runs) {
        Nodes rest = culprit_->nodes;
        rest.erase(rest.begin() + at, rest.begin() + std::min(at + chunk, rest.size() - 1));
        if (!try_piece(rest)) at += chunk;
      }
    }
    return culprit_;
  }

 private:
  /// Compilers often name the node that they stumble over, or its operator.
  [[nodiscard]] std::optional<size_t> node_named_in(const std::string& output) const {
    const Strings listed = split_text(output, " \t\r\n'\"`()[]{}<>,;:=@!");
    const std::set<std::string, std::less<>> words(listed.begin(), listed.end());
    const auto is_named = [&](const Node* node) {
      return words.contains(node->name) || (node->output() && words.contains(node->output()->name));
    };
    const auto is_of_named_op = [&](const Node* node) {
      return words.contains(node->op.type()) && !observations_->has_accepted_like(*node);
    };
    auto found = std::ranges::find_if(nodes_, [&](const Node* node) { return is_named(node) && is_of_named_op(node); });
    if (found == nodes_.end()) found = std::ranges::find_if(nodes_, is_of_named_op);
    return found == nodes_.end() ? std::nullopt : std::optional<size_t>(found - nodes_.begin());
  }

  void try_beginning(size_t length) {
    if (length <= accepted_ || length >= refused_) return;
    const TestCase piece = cut_piece(*model_, {nodes_.begin(), nodes_.begin() + length}, opset_);
    (observations_->ask(piece).accepted() ? accepted_ : refused_) = length;
  }

  void bisect(std::vector<size_t> lengths) {
    for (;;) {
      std::erase_if(lengths, [&](size_t length) { return length <= accepted_ || length >= refused_; });
      if (lengths.empty()) return;
      try_beginning(lengths[lengths.size() / 2]);
    }
  }

  bool try_piece(const Nodes& nodes) {
    TestCase piece = cut_piece(*model_, nodes, opset_);
    Answer answer = observations_->ask(piece);
    if (answer.accepted()) return false;
    culprit_ = {nodes, nodes_, std::move(piece), std::move(answer)};
    return true;
  }

  Observations* observations_;
  const CanonicalModel* model_;
  Nodes nodes_;
  int opset_;
  /// The lengths of the longest beginning that was accepted, and of the shortest that was refused.
  size_t accepted_ = 0;
  size_t refused_;
  std::optional<Culprit> culprit_;
};

}  // namespace

std::optional<Culprit> narrow(Observations& observations, const CanonicalModel& model, Nodes nodes, int opset,
                              const Answer& refusal) {
  if (nodes.empty()) return std::nullopt;
  defer_constant_work(nodes);
  Narrowing search(observations, model, std::move(nodes), opset);
  std::optional<Culprit> culprit = search.smallest_piece(search.shortest_beginning(refusal.output));
  if (!culprit || culprit->nodes.size() > 1) return culprit;

  for (const Body& body : culprit->nodes.front()->bodies()) {
    const Nodes inner = body.graph->nodes();
    const Answer answer = inner.empty() ? Answer() : observations.ask(cut_piece(model, inner, opset));
    if (answer.accepted()) continue;
    if (std::optional<Culprit> deeper = narrow(observations, model, inner, opset, answer)) return deeper;
  }
  return culprit;
}

}  // namespace onnxfit::confirm
