#include "calibration/widths.hpp"

#include <algorithm>

#include "base/progress.hpp"
#include "ops/traits.hpp"

namespace onnxfit::calibration {
namespace {

constexpr double most_wide_share = 0.1;
/// Each 16-bit quantizer must end this much of the squared error that is left.
constexpr double least_gain = 0.005;
/// Only this many of the largest sources are tried in each round.
constexpr size_t most_candidates = 48;

/// The operators that give or read a tensor. It has a quantizer for each width among them.
std::vector<const Node*> users_of(const Sites& sites, const Value& value) {
  std::vector<const Node*> users;
  if (const Node* source = sites.group_giving(value)) users.push_back(source);
  for (const Use& use : value.uses()) {
    if (sites.is_quantized_operand(use)) users.push_back(use.node);
  }
  return users;
}

/// Operators by their numbers, since the search asks about each of them often.
using Operators = std::vector<size_t>;

struct Search {
  Search(const Sites& sites, const std::vector<NoiseSource>& sources) : is_wide(sites.operators.size()) {
    std::unordered_map<const Node*, size_t> numbers;
    for (const Node* node : sites.operators) numbers.emplace(node, numbers.size());
    std::vector<Operators> of_activation;
    for (const Activation& activation : sites.activations) {
      Operators& all = of_activation.emplace_back();
      for (const Value* value : activation.values) {
        Operators& own = tensors.emplace_back();
        for (const Node* user : users_of(sites, *value)) own.push_back(numbers.at(user));
        all.insert(all.end(), own.begin(), own.end());
        // A view of a view may yet become one, so their quantizer earns no share of wide ones.
        if (has(value->producer(), Trait::view) && has(value->sole_consumer(), Trait::view)) tensors.pop_back();
      }
    }
    for (const NoiseSource& source : sources) {
      needs.push_back(source.node ? Operators{numbers.at(source.node)} : of_activation[source.activation]);
      if (source.kind == NoiseSource::Kind::weights) needs.back().clear();
      errors.push_back(source.error);
    }
  }

  [[nodiscard]] bool is_ended(size_t source) const {
    return !needs[source].empty() && std::ranges::all_of(needs[source], [&](size_t op) { return is_wide[op]; });
  }

  struct Score {
    double error = 0;
    double wide = 0;
    double narrow = 0;
  };
  [[nodiscard]] Score score() const {
    Score total;
    for (size_t i = 0; i < errors.size(); ++i) total.error += is_ended(i) ? 0 : errors[i];
    for (const Operators& users : tensors) {
      const auto wide = std::ranges::count_if(users, [&](size_t op) { return is_wide[op]; });
      total.wide += wide > 0 ? 1 : 0;
      total.narrow += wide < std::ssize(users) ? 1 : 0;
    }
    return total;
  }

  /// Ends the source that gains most for each new 16-bit quantizer. False if none is worth it.
  bool step() {
    const Score before = score();
    std::vector<size_t> candidates;
    for (size_t i = 0; i < errors.size(); ++i) {
      if (!needs[i].empty() && !is_ended(i)) candidates.push_back(i);
    }
    std::ranges::stable_sort(candidates, std::greater(), [&](size_t i) { return errors[i]; });
    candidates.resize(std::min(candidates.size(), most_candidates));
    const std::vector<bool> start = is_wide;
    std::vector<bool> best = start;
    double most = least_gain * before.error;
    for (const size_t source : candidates) {
      is_wide = start;
      for (const size_t op : needs[source]) is_wide[op] = true;
      const Score after = score();
      const double gain = (before.error - after.error) / std::max(after.wide - before.wide, 0.5);
      if (gain > most && after.wide <= most_wide_share * (after.wide + after.narrow))
        std::tie(best, most) = std::pair(is_wide, gain);
    }
    is_wide = best;
    return best != start;
  }

  std::vector<bool> is_wide;
  std::vector<Operators> tensors;
  /// For each source, the operators that must all be wide to end it. Empty if nothing ends it.
  std::vector<Operators> needs;
  std::vector<double> errors;
};

}  // namespace

void widen_sensitive_tensors(Sites& sites, std::vector<NoiseSource>& sources) {
  Search search(sites, sources);
  while (search.step()) checkpoint();
  for (size_t op = 0; op < sites.operators.size(); ++op) {
    if (search.is_wide[op]) sites.wide.insert(sites.operators[op]);
  }
  std::vector<NoiseSource> left;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!search.is_ended(i)) left.push_back(sources[i]);
  }
  sources = std::move(left);
}

}  // namespace onnxfit::calibration
