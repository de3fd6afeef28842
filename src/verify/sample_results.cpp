#include "verify/sample_results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"

namespace onnxfit::verification {
namespace {

using Status = Verification::Status;

/// A sequence or a map comes in parts: see `Session::run`.
Strings parts_of(const Value& output, const NamedTensors& results) {
  Strings parts{output.name};
  const std::string prefix = output.name + '.';
  if (output.type.opaque.empty()) return parts;
  for (auto part = results.lower_bound(prefix); part != results.end() && part->first.starts_with(prefix); ++part) {
    parts.push_back(part->first);
  }
  return parts;
}

std::string names_text(const std::set<std::string>& names) { return quoted_list(Strings(names.begin(), names.end())); }

std::string fault_summary(const Diagnosis& diagnosis) {
  const Verification::Blame& blame = *diagnosis.blame;
  std::string text;
  if (diagnosis.wrong_outputs.contains(blame.tensor)) {
    text = fmt::format("the output {} {}", in_quotes(blame.tensor), diagnosis.wrong_outputs.at(blame.tensor));
  } else if (diagnosis.wrong_outputs.empty()) {
    text = fmt::format("the tensor {} {}", in_quotes(blame.tensor), diagnosis.first_difference);
  } else {
    const auto& [name, how] = *diagnosis.wrong_outputs.begin();
    text = fmt::format("the output {} {}; the first tensor that differs is {}", in_quotes(name), how,
                       in_quotes(blame.tensor));
  }
  if (!blame.rules.empty()) text += ", from the rewrite " + quoted_list(blame.rules);
  return text;
}

}  // namespace

SampleResults::SampleResults(const ModelPair& pair) : pair_(&pair) {
  result_.notes = pair.notes;
  std::set<std::string> seen;
  for (const Value* output : pair.pinned.graph->outputs()) {
    if (seen.insert(output->name).second) result_.outputs.push_back({output->name});
  }
}

void SampleResults::close(Status status, std::string summary) {
  result_.status = status;
  result_.summary = std::move(summary);
}

void SampleResults::note(const std::string& text) {
  if (std::ranges::find(result_.notes, text) == result_.notes.end()) result_.notes.push_back(text);
}

Verification::Output& SampleResults::output_of(const std::string& part) {
  const auto found = std::ranges::find(result_.outputs, part, &Verification::Output::name);
  return found != result_.outputs.end() ? *found : output_of(part.substr(0, part.rfind('.')));
}

std::optional<size_t> SampleResults::add(const Sample& sample, const NamedTensors& expected, const NamedTensors& actual,
                                         const Strings& watched, bool is_short_of_time) {
  const Reference& reference = *sample.reference;
  const bool is_extreme = sample.kind == Sample::Kind::extreme;
  std::map<std::string, Difference> differences;
  for (const Value* output : pair_->pinned.graph->outputs()) {
    if (!sample.counts(output->name)) continue;
    const bool comparable = pair_->is_comparable(reference, output->name);
    if (!comparable) random_outputs_.insert(output->name);
    for (const std::string& part : parts_of(*output, expected)) {
      const Tensor& want = expected.at(part);
      const Tensor got = actual.contains(part) ? actual.at(part) : Tensor();
      if (!comparable && want.dtype() == got.dtype() && want.dims() == got.dims()) continue;
      differences[part] = compare(want, got, pair_->tolerance(reference, output->name, true, is_extreme));
      observe(output->name, want, reference.properties(output->name));
    }
  }
  bool suspect = std::ranges::any_of(differences, [](const auto& entry) { return !entry.second.matches; });
  for (const std::string& name : watched) {
    const Tensor& want = expected.at(name);
    const Tensor& got = actual.at(name);
    if (differences.contains(name) || !sample.counts(name) || want.dtype() != got.dtype() || want.dims() != got.dims())
      continue;
    const Difference difference = compare(want, got, pair_->tolerance(reference, name, false, is_extreme));
    // Kernels differ in what they make of NaN, so only an output can show that it matters.
    if (difference.is_non_finite || want.size() == 0) continue;
    if (difference.matches) {
      matching_inner_.insert(name);
    } else if (pair_->inner_tensors_decide()) {
      suspect = true;
    } else if (doubtful_inner_.empty()) {
      doubtful_inner_ = name;
      suspect = suspect || watched.size() >= fewest_telling_steps;
    }
  }

  Diagnosis diagnosis;
  if (suspect) {
    Strings outputs;
    for (const auto& entry : differences) outputs.push_back(entry.first);
    // Once the result is in doubt, only a fault can change it.
    diagnosis = diagnose(*pair_, sample, outputs, expected, actual, is_short_of_time && !unstable_outputs_.empty());
  }
  if (diagnosis.is_unrepeatable) return std::nullopt;
  record(sample, diagnosis, differences);
  return diagnosis.runs;
}

void SampleResults::record(const Sample& sample, const Diagnosis& diagnosis,
                           const std::map<std::string, Difference>& differences) {
  ++result_.samples;
  steps_ = std::max(steps_, diagnosis.steps);
  bool is_fragile = false;
  for (const auto& [part, difference] : differences) {
    Verification::Output& output = output_of(part);
    same_bits_ = same_bits_ && difference.same_bits;
    if (diagnosis.wrong_outputs.contains(part)) {
      output.matches = false;
    } else if (!difference.matches) {
      amplified_outputs_.insert(output.name);
      if (diagnosis.tied_outputs.contains(part)) continue;
      if (difference.error > gross_error && sample.kind != Sample::Kind::typical) {
        is_fragile = true;
        fragile_outputs_.insert(output.name);
        continue;
      }
      if (difference.error > gross_error) unstable_outputs_.insert(output.name);
    }
    output.error = std::max(output.error, output.matches && std::isinf(difference.error) ? 1 : difference.error);
  }
  fragile_samples_ += is_fragile ? 1 : 0;
  result_.blame = diagnosis.blame;
  if (diagnosis.blame) close(Status::differs, fault_summary(diagnosis));
}

void SampleResults::observe(const std::string& name, const Tensor& expected, const ValueProperties& properties) {
  if (!properties.varies) return;
  const auto [entry, is_first] = activity_.try_emplace(name, expected);
  Activity& activity = entry->second;
  if (activity.reacted) return;
  // A change that the tolerance would hide is no change.
  const Tolerance clear{.relative = 10 * properties.tolerance.relative,
                        .absolute = 100 * properties.tolerance.absolute};
  activity.had_contrast = activity.had_contrast || has_contrast(expected, clear);
  if (is_first || expected.dims() != activity.first.dims()) return;
  ++activity.comparable_pairs;
  activity.reacted =
      !compare(activity.first, expected, clear).matches || !compare(expected, activity.first, clear).matches;
}

Strings SampleResults::idle_outputs() const {
  Strings idle;
  for (const auto& [name, activity] : activity_) {
    const bool single_number = activity.first.size() == 1 && !has_nan(activity.first);
    const bool plausible = activity.comparable_pairs == 0 && (activity.had_contrast || single_number);
    if (!activity.reacted && !plausible) idle.push_back(name);
  }
  return idle;
}

/// Why results without a fault still prove too little; empty if they do not.
std::string SampleResults::doubt(std::string_view data) const {
  if (!unstable_outputs_.empty()) {
    return fmt::format(
        "{} is off by {:.1e}, but so is the original when only its rounding changes; {}", names_text(unstable_outputs_),
        largest_error(result_),
        steps_ > 0 ? fmt::format("each of {} matches when it gets the original's inputs", count_of(steps_, "step"))
                   : "a fault of that size would go unseen");
  }
  if (result_.inner_tensors > 0 && doubtful_inner_.empty()) return "";
  if (random_outputs_.size() == result_.outputs.size()) {
    return "every output is random, so only shapes and types were compared";
  }
  const Strings idle = idle_outputs();
  if (idle.empty() || idle.size() < activity_.size()) return "";
  const std::string inner =
      doubtful_inner_.empty() ? "" : fmt::format(", and the inner tensor {} differs", in_quotes(doubtful_inner_));
  return fmt::format(
      "the outputs agree, but that proves little: {} hardly reacted to the {}{}; give a real sample with --input",
      quoted_list(idle), data, inner);
}

void SampleResults::add_notes(std::string_view data) {
  if (const Strings idle = idle_outputs(); !idle.empty()) {
    note(fmt::format("{} hardly reacted to the {}; a real sample (--input) would prove more", quoted_list(idle), data));
  }
  if (!random_outputs_.empty())
    note(names_text(random_outputs_) + " is random, so only its shape and type were compared");
  if (!amplified_outputs_.empty()) {
    note(fmt::format(
        "{} moved by more than the tolerance, at ties or thresholds or where the original amplifies rounding; {}",
        names_text(amplified_outputs_),
        steps_ > 0 ? "each step matches when it gets the original's inputs" : "a fault of that size would go unseen"));
  }
  if (fragile_samples_ > 0) {
    note(fmt::format("on {} of unusual data, rounding alone decides {} in the original, so no error is given for it",
                     count_of(fragile_samples_, "sample"), names_text(fragile_outputs_)));
  }
  if (!doubtful_inner_.empty() && steps_ == 0 && !pair_->options.names_correspond) {
    note(fmt::format("the inner tensor {} differs, but its name may mean something else", in_quotes(doubtful_inner_)));
  }
}

Verification SampleResults::conclude(std::string_view data) {
  result_.inner_tensors = std::max(matching_inner_.size(), steps_);
  if (result_.samples == 0) result_.outputs.clear();
  if (is_closed()) return result_;
  if (std::string reason = doubt(data); !reason.empty()) {
    close(Status::not_verified, std::move(reason));
    return result_;
  }
  add_notes(data);
  const double worst = largest_error(result_);
  const std::string error = worst > 0 ? fmt::format("largest error {:.1e}", worst) : "within rounding";
  const std::string inner = result_.inner_tensors > 0 ? " and " + count_of(result_.inner_tensors, "inner tensor") : "";
  close(Status::matches, fmt::format("{}{} {} on {} of {} ({})", count_of(result_.outputs.size(), "output"), inner,
                                     result_.outputs.size() + result_.inner_tensors == 1 ? "matches" : "match",
                                     count_of(result_.samples, "sample"), data, same_bits_ ? "same bits" : error));
  return result_;
}

double largest_error(const Verification& verification) {
  double largest = 0;
  for (const Verification::Output& output : verification.outputs) largest = std::max(largest, output.error);
  return largest;
}

}  // namespace onnxfit::verification
