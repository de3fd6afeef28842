#include "verify/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/progress.hpp"
#include "base/tolerate.hpp"
#include "ops/traits.hpp"

namespace onnxfit::verification {
namespace {

/// The traced tensors get this share of what one run takes, within these bounds. They are held four times over.
constexpr double traced_share = 0.2;
constexpr double least_traced_bytes = 48 << 20;
constexpr double most_traced_bytes = 384 << 20;
constexpr int perturbed_runs = 4;
/// In multiply-adds. Past this, noise for each element takes seconds.
constexpr double slow_noise_work = 4e9;
/// Where the original is chaotic, two runs agree only in how far they stray.
constexpr double chaos_slack = 3;

/// The ArgMax, ArgMin or TopK whose indices these are, or null.
const Node* selection_behind(const Value* value) {
  const Node* node = value ? value->producer() : nullptr;
  return has(node, Trait::ranking) && node->outputs().back() == value ? node : nullptr;
}

struct Mismatch {
  std::string name;
  Difference difference;
};
using Mismatches = std::vector<Mismatch>;
using NoiseBounds = std::map<std::string, NoiseBound>;

bool is_among(const std::string& name, const Mismatches& mismatches) {
  return std::ranges::find(mismatches, name, &Mismatch::name) != mismatches.end();
}

Strings names_of(const Mismatches& mismatches) {
  Strings names;
  for (const Mismatch& mismatch : mismatches) names.push_back(mismatch.name);
  return names;
}

class Diagnoser {
 public:
  Diagnoser(const ModelPair& pair, const Sample& sample, const Strings& outputs, const NamedTensors& actual)
      : pair_(pair), sample_(sample), reference_(*sample.reference), outputs_(outputs), free_(actual) {}

  Diagnosis run(const NamedTensors& first_results, bool steps_only) && {
    trace();
    const auto changed = [&](const auto& entry) {
      const auto again = expected_.find(entry.first);
      return again != expected_.end() && !compare(entry.second, again->second, {}).matches;
    };
    result_.is_unrepeatable = std::ranges::any_of(first_results, changed);
    if (result_.is_unrepeatable) return std::move(result_);

    if (pair_.inner_tensors_decide()) {
      judge_steps(steps_only);
    } else {
      judge_outputs();
    }
    for (const std::string& name : outputs_) {
      if (selection_behind(reference_.find(name)) && is_explained(name, free_, {})) result_.tied_outputs.insert(name);
    }
    return std::move(result_);
  }

 private:
  /// How a run's results are judged.
  enum class Scope : uint8_t {
    /// Each tensor comes from the original's values of the ones just before it.
    steps,
    /// Errors have had room to grow.
    stretches,
  };

  void judge_steps(bool steps_only) {
    if (const Mismatches local = wrong_steps(); !local.empty()) return blame(local.front(), shared_);
    result_.steps = shared_.size();
    if (steps_only) return;
    // A step can hide an error that a later one brings out. So the stretches between flips, which
    // are held to the original's side, must match too.
    Strings jumps = shared_;
    std::erase_if(jumps, [&](const std::string& name) { return !is_discontinuous(*reference_.find(name)); });
    std::optional<NamedTensors> held = run_fitted(jumps);
    const auto is_far_off = [&](const std::string& name) {
      return difference(name, held ? *held : free_).error > gross_error;
    };
    // A step may be off by an absolute error only as long as no output shows it.
    if (coarse_step_ && sample_.kind != Sample::Kind::extreme && std::ranges::any_of(outputs_, is_far_off)) {
      return blame(*coarse_step_, shared_);
    }
    const Mismatches overall = unexplained(jumps, std::move(held), Scope::stretches);
    if (!overall.empty()) blame(overall.front(), jumps);
  }

  /// An equal name is no proof of an equal meaning, so one step that is off must be the only one.
  void judge_outputs() {
    const Mismatches overall = wrong_stretches({});
    const bool exact = !pair_.options.tolerance && !pair_.options.approximate;
    if (overall.empty() && (!exact || shared_.size() < fewest_telling_steps)) return;
    const Mismatches local = wrong_steps();
    if (!overall.empty()) {
      blame(local.empty() ? overall.front() : local.front(), shared_);
      std::erase_if(result_.wrong_outputs, [&](const auto& entry) { return !is_among(entry.first, overall); });
      return;
    }
    if (local.empty()) result_.steps = shared_.size();
    // Moving a scale from one layer to another changes two steps, and no output.
    const auto is_off = [&](const std::string& name) { return !difference(name, free_).matches; };
    const size_t most = std::ranges::any_of(outputs_, is_off) ? shared_.size() / fewest_telling_steps : 1;
    if (local.empty() || local.size() > most) return;

    if (local.size() == 1 && pair_.has_same_operator(reference_, local.front().name)) {
      return blame(local.front(), shared_);
    }
    // If only its name means something else, the next step matches again.
    Strings rest = shared_;
    std::erase_if(rest, [&](const std::string& name) { return is_among(name, local); });
    if (!unexplained(rest, run_fitted(rest), Scope::steps).empty()) blame(local.front(), shared_);
  }

  [[nodiscard]] bool is_output(const std::string& name) const { return std::ranges::binary_search(outputs_, name); }

  [[nodiscard]] Tolerance tolerance(const std::string& name) const {
    return pair_.tolerance(reference_, name, is_output(name), sample_.kind == Sample::Kind::extreme);
  }

  [[nodiscard]] Difference difference(const std::string& name, const NamedTensors& actual) const {
    const auto found = actual.find(name);
    if (found == actual.end()) return {.matches = false, .text = "is missing"};
    return compare(expected_.at(name), found->second, tolerance(name));
  }

  /// The names, then the data from which they select.
  [[nodiscard]] Strings with_selected_data(Strings names) const {
    for (size_t i = 0, count = names.size(); i < count; ++i) {
      if (const Node* selection = selection_behind(reference_.find(names[i])))
        names.push_back(selection->input(0)->name);
    }
    return names;
  }

  NamedTensors run_with(const Models& models, Taps taps, const Strings& forced, const RunLimits& limits) {
    report_progress(fmt::format("looking into a difference, run {}", ++result_.runs));
    for (const std::string& name : forced) taps.forced.emplace(name, expected_.at(name));
    return pair_.chain(models, std::move(taps), sample_.threads).run(sample_.feeds, limits);
  }

  /// Nothing if the fitted model cannot take the original's values.
  std::optional<NamedTensors> run_fitted(const Strings& forced) {
    if (forced.empty()) return std::nullopt;
    return unless_error([&] { return run_with(pair_.stages, {}, forced, {.seconds = sample_.limits.seconds}); });
  }

  void trace() {
    const double one_run = reference_.weight_bytes() + static_cast<double>(sample_.memory.peak);
    shared_ =
        pair_.shared_tensors(reference_, std::clamp(traced_share * one_run, least_traced_bytes, most_traced_bytes),
                             reference_.mean_unknown_bytes(sample_.memory.allocated));
    std::erase_if(shared_, [&](const std::string& name) { return !sample_.counts(name); });
    Strings watched = shared_;
    watched.insert(watched.end(), outputs_.begin(), outputs_.end());
    const FileModel original = pair_.runnable(reference_);
    expected_ = run_with({&original}, {with_selected_data(watched)}, {}, {});
    // Among these are the tensors of branches that were not taken.
    std::erase_if(shared_, [&](const std::string& name) { return expected_.at(name).size() == 0; });
  }

  /// A tensor that kept its name in another type or layout cannot stand in for the original's.
  [[nodiscard]] bool has_other_type(const std::string& name, const NamedTensors& actual) const {
    const Tensor& own = expected_.at(name);
    const Tensor& theirs = actual.at(name);
    const bool fixed_size = reference_.find(name)->dims().has_value();
    return own.dtype() != theirs.dtype() || own.rank() != theirs.rank() || (fixed_size && own.dims() != theirs.dims());
  }

  /// One that matches only in absolute terms.
  [[nodiscard]] std::optional<Mismatch> first_coarse_step(const NamedTensors& actual) const {
    for (const std::string& name : shared_) {
      if (tolerance(name).absolute == 0 || !difference(name, actual).matches) continue;
      Difference strict = compare(expected_.at(name), actual.at(name), {.relative = gross_error});
      if (!strict.matches) return Mismatch{name, std::move(strict)};
    }
    return std::nullopt;
  }

  /// Also drops from `shared_` what cannot be forced.
  Mismatches wrong_steps() {
    std::optional<NamedTensors> actual = run_fitted(shared_);
    const auto is_unfit = [&](const std::string& name) { return has_other_type(name, *actual); };
    if (!shared_.empty() && (!actual || std::ranges::any_of(shared_, is_unfit))) {
      actual.reset();
      actual = run_with(pair_.stages, {shared_}, {}, {});
      std::erase_if(shared_, is_unfit);
      actual.reset();
      actual = run_fitted(shared_);
      if (!actual) shared_.clear();
    }
    if (actual) coarse_step_ = first_coarse_step(*actual);
    return unexplained(shared_, std::move(actual), shared_.empty() ? Scope::stretches : Scope::steps);
  }

  Mismatches wrong_stretches(const Strings& forced) {
    return unexplained(forced, run_fitted(forced), Scope::stretches);
  }

  /// Compares the forced tensors and the outputs, in that order. Without `results` nothing was forced.
  Mismatches unexplained(Strings forced, std::optional<NamedTensors> results, Scope scope) {
    if (!results) forced.clear();
    NamedTensors actual = results ? *std::move(results) : free_;
    Strings judged = forced;
    std::ranges::copy_if(outputs_, std::back_inserter(judged),
                         [&](const auto& name) { return std::ranges::count(forced, name) == 0; });
    const bool nan_matters =
        std::ranges::any_of(outputs_, [&](const std::string& name) { return difference(name, free_).is_non_finite; });
    Mismatches mismatches;
    for (const std::string& name : judged) {
      Difference found = difference(name, actual);
      if (found.is_non_finite && !nan_matters) continue;
      if (!found.matches && !is_explained(name, actual, {})) mismatches.push_back({name, std::move(found)});
    }
    std::erase_if(actual, [&](const auto& entry) { return !is_among(entry.first, mismatches); });
    // A tolerance that the user chose is the whole allowance.
    if (!pair_.options.tolerance && reference_.is_inferred()) drop_explained(mismatches, actual, forced, scope);
    return mismatches;
  }

  /// Drops the tensors that move as far in the original, when only its rounding changes.
  void drop_explained(Mismatches& mismatches, const NamedTensors& actual, const Strings& forced, Scope scope) {
    const auto is_gross = [&](const Mismatch& mismatch) {
      return scope == Scope::stretches && mismatch.difference.error > gross_error;
    };
    // An absolute error can be all of a small value, so it must not excuse an output that is far off.
    const bool relative_only =
        sample_.kind != Sample::Kind::extreme &&
        std::ranges::any_of(mismatches, [&](const auto& each) { return is_gross(each) && is_output(each.name); });
    NoiseBounds bounds;
    const int quick_runs = reference_.work(sample_.memory.allocated) > slow_noise_work ? 2 : 0;
    for (int variant = 0; variant < quick_runs + perturbed_runs && !mismatches.empty(); ++variant) {
      const Noise noise{variant, relative_only, variant < quick_runs};
      const Strings names = with_selected_data(names_of(mismatches));
      const NamedTensors moved = run_perturbed(perturbed(reference_, noise), names, forced);
      for (const std::string& name : names) {
        if (moved.contains(name) && expected_.contains(name)) bounds[name].widen(expected_.at(name), moved.at(name));
      }
      std::erase_if(mismatches, [&](const Mismatch& mismatch) {
        const bool strays_as_far = is_gross(mismatch) && moved.contains(mismatch.name) &&
                                   chaos_slack * difference(mismatch.name, moved).error >= mismatch.difference.error;
        return strays_as_far || is_explained(mismatch.name, actual, bounds);
      });
    }
  }

  /// Nothing if the noise makes it fail.
  NamedTensors run_perturbed(const FileModel& model, const Strings& names, const Strings& forced) {
    const auto run = [&] {
      return run_with({&model}, {.watched = names, .nothing_else = true}, forced, {.seconds = sample_.limits.seconds});
    };
    return unless_error(run).value_or(NamedTensors());
  }

  [[nodiscard]] bool is_explained(const std::string& name, const NamedTensors& actual,
                                  const NoiseBounds& bounds) const {
    static const NoiseBound none;
    const auto bound_of = [&](const std::string& key) -> const NoiseBound& {
      return bounds.contains(key) ? bounds.at(key) : none;
    };
    if (!actual.contains(name)) return false;
    const Node* selection = selection_behind(reference_.find(name));
    const std::string data = selection ? selection->input(0)->name : "";
    if (selection && expected_.contains(data)) {
      return picks_ties(expected_.at(data), selection->int_attr("axis"), expected_.at(name), actual.at(name),
                        tolerance(data), bound_of(data));
    }
    return within_noise(expected_.at(name), actual.at(name), tolerance(name), bound_of(name));
  }

  void blame(const Mismatch& first, const Strings& trusted) {
    result_.blame = pair_.blame(first.name, trusted);
    result_.first_difference = first.difference.text;
    for (const std::string& name : outputs_) {
      const Difference outcome = difference(name, free_);
      if (!outcome.matches) result_.wrong_outputs.emplace(name, outcome.text);
    }
  }

  const ModelPair& pair_;
  const Sample& sample_;
  const Reference& reference_;
  const Strings& outputs_;
  /// The fitted model's results when nothing is forced.
  const NamedTensors& free_;
  Strings shared_;
  std::optional<Mismatch> coarse_step_;
  NamedTensors expected_;
  Diagnosis result_;
};

}  // namespace

Diagnosis diagnose(const ModelPair& pair, const Sample& sample, const Strings& outputs, const NamedTensors& expected,
                   const NamedTensors& actual, bool steps_only) {
  return Diagnoser(pair, sample, outputs, actual).run(expected, steps_only);
}

}  // namespace onnxfit::verification
