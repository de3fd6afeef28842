#include "partition/boundary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/text.hpp"
#include "ops/traits.hpp"
#include "ops/work.hpp"
#include "partition/stages.hpp"
#include "partition/tail.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

/// Calls `visit(value, stage index, leaves the device)`.
template <typename Visit>
void for_each_boundary(const Partition& partition, const Visit& visit) {
  for (size_t index = 0; index < partition.stages.size(); ++index) {
    const Stage& stage = partition.stages[index];
    if (stage.place != Place::device) continue;
    for (const Value* input : stage.inputs) {
      if (input->producer()) visit(*input, index, false);
    }
    for (const Value* output : stage.outputs) {
      if (output->producer()) visit(*output, index, true);
    }
  }
}

/// Traces each crossing to the host's node that made it necessary.
class Explainer {
 public:
  Explainer(const Model& model, const Partition& partition, const Target& target, const PartitionOptions& options)
      : model_(model), target_(target), table_(*model.graph), on_host_(table_.size()), refused_(table_.size()) {
    if (spares_tail(target.profile(), options)) tail_ = find_decoding_tail(table_, options.observed_ranges);
    for (const Stage& stage : partition.stages) {
      if (stage.place != Place::host) continue;
      for (const Node* node : stage.nodes) {
        on_host_[table_.index_of(node)] = true;
        refused_[table_.index_of(node)] = !verdict_on(*node).legal();
      }
    }
    trace_refusals();
  }

  [[nodiscard]] std::string why_it_leaves(const Value& value) const {
    const std::vector<int> readers = host_readers(value);
    for (const int reader : readers) {
      if (tail_.merges.empty() || tail_.merge_of[reader] == no_index) continue;
      return "the decoding tail starts here: " + tail_.reason(model_, table_, tail_.merge_of[reader]);
    }
    for (const int reader : readers) {
      if (refused_[reader]) return refusal(reader);
    }
    for (const int reader : readers) {
      if (next_refused_[reader] != no_index)
        return refusal(next_refused_[reader]) + "; this is the cheapest crossing before it";
    }
    if (value.is_output()) return "it is an output of the model";
    return readers.empty() ? "a later device stage reads it" : kept_off(readers.front());
  }

  [[nodiscard]] std::string why_it_enters(const Value& value) const {
    const int source = table_.producer_of(value);
    if (!on_host_[source]) return "an earlier device stage gives it";
    if (refused_[source]) return refusal(source);
    if (last_refused_[source] == no_index) return kept_off(source);
    return refusal(last_refused_[source]) + "; this is the cheapest crossing after it";
  }

 private:
  [[nodiscard]] Legality verdict_on(const Node& node) const {
    return target_.check_with_bodies(node,
                                     std::min(std::max(model_.opset(), target_.min_opset()), target_.max_opset()));
  }

  /// Finds, along the host's nodes, a refused one on each side of every node.
  void trace_refusals() {
    for (int i = 0; i < table_.size(); ++i) last_refused_.push_back(refused_[i] ? i : no_index);
    next_refused_ = last_refused_;
    for (int i = 0; i < table_.size(); ++i) {
      if (!on_host_[i] || refused_[i]) continue;
      for (const int source : table_.sources(i)) last_refused_[i] = std::max(last_refused_[i], last_refused_[source]);
    }
    for (int i = table_.size() - 1; i >= 0; --i) {
      if (next_refused_[i] == no_index) continue;
      for (const int source : table_.sources(i)) {
        if (on_host_[source] && !refused_[source]) next_refused_[source] = next_refused_[i];
      }
    }
  }

  [[nodiscard]] std::vector<int> host_readers(const Value& value) const {
    std::vector<int> readers;
    for (const Use& use : value.uses()) {
      const int reader = table_.index_of(enclosing_node(*use.node, *model_.graph));
      if (reader == no_index || !on_host_[reader]) continue;
      // A DequantizeLinear that the device could run is only there for its own readers.
      const Node& node = table_.node(reader);
      const bool follows = has(node, Trait::dequantize) && verdict_on(node).legal();
      const std::vector<int> own = follows ? host_readers(*node.output()) : std::vector<int>();
      readers.insert(readers.end(), own.begin(), own.end());
      if (own.empty()) readers.push_back(reader);
    }
    std::ranges::sort(readers);
    return readers;
  }

  [[nodiscard]] std::string refusal(int node) const {
    const Node& refused = table_.node(node);
    // A rule may have written it for a node that the device does run.
    const bool is_added = !refused.origin.rules.empty() && !refused.origin.nodes.empty() &&
                          model_.source_nodes->at(refused.origin.nodes.back()).op != refused.op;
    const std::string added = is_added ? fmt::format("the {} written for ", printable(refused.op.name())) : "";
    return fmt::format("the device cannot run {}{}: {}", added, user_label(model_, refused),
                       printable(verdict_on(table_.node(node)).text()));
  }

  [[nodiscard]] std::string kept_off(int node) const {
    return user_label(model_, table_.node(node)) + " is on the host to save a stage or to meet the target's rules";
  }

  const Model& model_;
  const Target& target_;
  NodeTable table_;
  DecodingTail tail_;
  std::vector<bool> on_host_;
  std::vector<bool> refused_;
  std::vector<int> last_refused_;
  std::vector<int> next_refused_;
};

}  // namespace

Strings boundary_tensors(const Partition& partition) {
  Strings names;
  std::unordered_set<const Value*> seen;
  for_each_boundary(partition, [&](const Value& value, size_t /*stage*/, bool /*leaves*/) {
    if (seen.insert(&value).second) names.push_back(value.name);
  });
  return names;
}

std::vector<Boundary> describe_boundaries(const Model& model, const Partition& partition, const Target& target,
                                          const PartitionOptions& options, const Measurements& measurements) {
  std::optional<Explainer> explainer;
  if (partition.stages.size() > 1) explainer.emplace(model, partition, target, options);
  std::vector<Boundary> boundaries;
  for_each_boundary(partition, [&](const Value& value, size_t stage, bool leaves) {
    Boundary boundary{value.name, value.type, stage, leaves, byte_estimate(value), value.range};
    if (const auto found = measurements.find(value.name); found != measurements.end())
      boundary.measured = found->second;
    if (explainer) {
      boundary.reason = leaves ? explainer->why_it_leaves(value) : explainer->why_it_enters(value);
    } else {
      boundary.reason = "it is an output of the model";
    }
    boundaries.push_back(std::move(boundary));
  });
  return boundaries;
}

}  // namespace onnxfit
