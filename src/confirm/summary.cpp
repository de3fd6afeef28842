#include <algorithm>
#include <set>

#include "confirm/features.hpp"
#include "confirm/trials.hpp"
#include "ir/schema.hpp"

namespace onnxfit::confirm {
namespace {

using Axis = Variation::Axis;
constexpr Variation dynamic_batch{Axis::batch, static_cast<int>(Variant::Batch::dynamic)};

bool is_hopeless(const Prospects& prospects, const Variation& variation) {
  const auto found = prospects.find(variation);
  return found != prospects.end() && found->second == Prospect::hopeless;
}

/// What a profile says with keys rather than with expressions.
struct Bounds {
  std::set<DType> refused_types;
  std::optional<int> max_rank;
  bool static_shapes = false;

  explicit Bounds(const Prospects& prospects) : static_shapes(is_hopeless(prospects, dynamic_batch)) {
    for (int family = 0; family < std::ssize(type_families()); ++family) {
      set_family(family, !is_hopeless(prospects, {Axis::types, family}));
    }
    if (is_hopeless(prospects, {Axis::rank, 6})) max_rank = is_hopeless(prospects, {Axis::rank, 5}) ? 4 : 5;
  }

  void set_family(int family, bool accepted) {
    for (const DType type : type_families()[family]) {
      refused_types.erase(type);
      if (!accepted) refused_types.insert(type);
    }
  }

  void admit(const Node& node) {
    for (const Value* tensor : tensors_of(node)) refused_types.erase(tensor->dtype());
    if (max_rank) max_rank = std::max(*max_rank, highest_rank_of(node));
    static_shapes = static_shapes && is_static(node);
  }

  [[nodiscard]] bool exclude(const Node& node) const {
    const auto is_refused = [&](const Value* tensor) { return refused_types.contains(tensor->dtype()); };
    return std::ranges::any_of(tensors_of(node), is_refused) || (max_rank && highest_rank_of(node) > *max_rank) ||
           (static_shapes && !is_static(node));
  }

  /// Writes those that differ from what would apply otherwise.
  void write(LearnedProfile& profile, OpId op, const Bounds& otherwise) const {
    if (max_rank != otherwise.max_rank) profile.set_limit(op, "max_rank", *max_rank);
    if (static_shapes != otherwise.static_shapes) profile.set_limit(op, "static_shapes", static_shapes);
    if (refused_types == otherwise.refused_types) return;
    Strings names = {"float32"};
    for (const std::vector<DType>& family : type_families()) {
      for (const DType type : family) {
        if (!refused_types.contains(type) && may_have(op, type)) names.emplace_back(dtype_name(type));
      }
    }
    profile.set_limit(op, "dtypes", names);
  }

 private:
  static bool may_have(OpId op, DType type) {
    const Schema* schema = newest_schema(op);
    const auto allows = [&](const Schema::Parameter& parameter) { return parameter.allows(type); };
    return !schema || std::ranges::any_of(schema->inputs, allows) || std::ranges::any_of(schema->outputs, allows);
  }
};

}  // namespace

Prospects prospects_from(std::span<const Trials> trials) {
  std::map<Variation, std::pair<int, int>> tallies;
  for (const Trials& each : trials) {
    for (const auto& [variation, accepted] : each.variations) {
      ++(accepted ? tallies[variation].first : tallies[variation].second);
    }
  }
  Prospects prospects;
  for (const auto& [variation, tally] : tallies) {
    const auto [accepted, refused] = tally;
    // Only these have a limit that can stand for all operators.
    const bool general = variation.axis == Axis::types || variation == dynamic_batch || variation.value > 4;
    prospects[variation] = accepted > 2 * refused                    ? Prospect::good
                           : general && accepted == 0 && refused > 1 ? Prospect::hopeless
                                                                     : Prospect::mixed;
  }
  const Variation five{Axis::rank, 5};
  if (is_hopeless(prospects, five) && !is_hopeless(prospects, {Axis::rank, 6})) prospects[five] = Prospect::mixed;
  return prospects;
}

void add_shared_limits(LearnedProfile& profile, const Prospects& prospects, OpsetRange opsets) {
  if (opsets.least > oldest_opset) profile.set_limit({}, "min_opset", opsets.least);
  profile.set_limit({}, "max_opset", opsets.most);
  Bounds(prospects).write(profile, {}, Bounds({}));
}

void add_operator(LearnedProfile& profile, const Trials& trials, const Prospects& prospects) {
  if (!trials.any(Answer::Kind::accepts)) {
    if (trials.any(Answer::Kind::differs)) profile.add({.op = trials.op, .kind = Constraint::Kind::differs});
    return;
  }
  profile.allow(trials.op);
  const Bounds shared(prospects);
  Bounds bounds = shared;
  for (const auto& [variation, accepted] : trials.variations) {
    if (variation.axis == Axis::types) bounds.set_family(variation.value, accepted);
  }
  for (const Observation& each : trials.seen) {
    if (each.answer == Answer::Kind::accepts) bounds.admit(*each.test_case.node);
  }
  bounds.write(profile, trials.op, shared);

  std::vector<Observation> open = trials.seen;
  std::erase_if(open, [&](const Observation& each) { return bounds.exclude(*each.test_case.node); });
  Explainer explainer(trials.op, Doubt::refuses);
  for (size_t next = 0; next < open.size();) {
    const Observation refusal = open[next];
    const Condition condition =
        refusal.answer == Answer::Kind::accepts ? Condition() : explainer.explain(refusal.test_case, open);
    const size_t before = open.size();
    if (!condition.empty()) {
      profile.add({trials.op, condition, kind_of(refusal.answer)});
      const auto is_explained = [&](const Observation& each) {
        return each.answer != Answer::Kind::accepts && explainer.holds(condition, each.test_case);
      };
      open.erase(std::remove_if(open.begin() + next, open.end(), is_explained), open.end());
    }
    if (open.size() == before) ++next;
  }
}

}  // namespace onnxfit::confirm
