#include "verify/evidence.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/progress.hpp"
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

std::string fault_summary(const Finding& finding) {
  const Verification::Blame& blame = *finding.blame;
  std::string text;
  if (finding.wrong_outputs.contains(blame.tensor)) {
    text = fmt::format("the output {} {}", in_quotes(blame.tensor), finding.wrong_outputs.at(blame.tensor));
  } else if (finding.wrong_outputs.empty()) {
    text = fmt::format("the tensor {} {}", in_quotes(blame.tensor), finding.first_difference);
  } else {
    const auto& [name, how] = *finding.wrong_outputs.begin();
    text = fmt::format("the output {} {}; the first tensor that differs is {}", in_quotes(name), how,
                       in_quotes(blame.tensor));
  }
  if (!blame.rules.empty()) text += ", from the rewrite " + quoted_list(blame.rules);
  return text;
}

}  // namespace

Evidence::Evidence(const Pairing& pairing) : pairing_(pairing) {
  result_.notes = pairing.notes;
  std::set<std::string> seen;
  for (const Value* output : pairing.pinned.graph->outputs()) {
    if (seen.insert(output->name).second) result_.outputs.push_back({output->name});
  }
}

void Evidence::close(Status status, std::string summary) {
  result_.status = status;
  result_.summary = std::move(summary);
}

void Evidence::note(const std::string& text) {
  if (std::ranges::find(result_.notes, text) == result_.notes.end()) result_.notes.push_back(text);
}

Verification::Output& Evidence::output_of(const std::string& part) {
  const auto found = std::ranges::find(result_.outputs, part, &Verification::Output::name);
  return found != result_.outputs.end() ? *found : output_of(part.substr(0, part.rfind('.')));
}

void Evidence::add(const Sample& sample, const NamedTensors& expected, const NamedTensors& actual,
                   const Strings& watched, int threads) {
  const Survey& survey = *sample.survey;
  std::map<std::string, Difference> differences;
  for (const Value* output : pairing_.pinned.graph->outputs()) {
    const bool comparable = pairing_.is_comparable(survey, output->name);
    if (!comparable) random_outputs_.insert(output->name);
    for (const std::string& part : parts_of(*output, expected)) {
      const Tensor& want = expected.at(part);
      const Tensor got = actual.contains(part) ? actual.at(part) : Tensor();
      if (!comparable && want.dtype() == got.dtype() && want.dims() == got.dims()) continue;
      differences[part] = compare(want, got, pairing_.tolerance(survey, output->name, true, sample.stress));
      observe(output->name, want, survey.traits(output->name));
    }
  }
  bool suspect = std::ranges::any_of(differences, [](const auto& entry) { return !entry.second.matches; });
  for (const std::string& name : watched) {
    const Tensor& want = expected.at(name);
    const Tensor& got = actual.at(name);
    if (differences.contains(name) || want.dtype() != got.dtype() || want.dims() != got.dims()) continue;
    if (compare(want, got, pairing_.tolerance(survey, name, false, sample.stress)).matches) {
      matching_inner_.insert(name);
    } else if (pairing_.inner_tensors_decide()) {
      suspect = true;
    } else if (doubtful_inner_.empty()) {
      doubtful_inner_ = name;
    }
  }

  Finding finding;
  if (suspect) {
    report_progress("looking into a difference");
    Strings outputs;
    for (const auto& entry : differences) outputs.push_back(entry.first);
    finding = inquire(pairing_, sample, outputs, threads);
    ++inquiries_;
  }
  if (finding.verdict != Finding::Verdict::void_sample) record(finding, differences);
}

void Evidence::record(const Finding& finding, const std::map<std::string, Difference>& differences) {
  ++result_.samples;
  steps_ = std::max(steps_, finding.steps);
  for (const auto& [part, difference] : differences) {
    Verification::Output& output = output_of(part);
    const bool wrong = finding.wrong_outputs.contains(part);
    if (wrong) output.matches = false;
    same_bits_ = same_bits_ && difference.same_bits;
    if (wrong || std::isfinite(difference.error)) output.error = std::max(output.error, difference.error);
    if (!difference.matches && !wrong) amplified_outputs_.insert(output.name);
  }
  result_.blame = finding.blame;
  if (finding.verdict == Finding::Verdict::fault) close(Status::differs, fault_summary(finding));
  if (finding.verdict == Finding::Verdict::runtime_departs) {
    close(Status::not_verified,
          fmt::format("{}, but ONNX Runtime is known to depart from the specification there, which onnxfit follows",
                      fault_summary(finding)));
  }
}

void Evidence::observe(const std::string& name, const Tensor& expected, const Traits& traits) {
  if (!traits.varies) return;
  const auto [entry, is_first] = activity_.try_emplace(name, expected);
  Activity& activity = entry->second;
  if (activity.reacted) return;
  // A change that the tolerance would hide is no change.
  const Tolerance clear{.relative = 10 * traits.tolerance.relative, .absolute = 100 * traits.tolerance.absolute};
  activity.had_contrast = activity.had_contrast || has_contrast(expected, clear);
  if (is_first || expected.dims() != activity.first.dims()) return;
  ++activity.comparable_pairs;
  activity.reacted =
      !compare(activity.first, expected, clear).matches || !compare(expected, activity.first, clear).matches;
}

Strings Evidence::idle_outputs() const {
  Strings idle;
  for (const auto& [name, activity] : activity_) {
    const bool lone_number = activity.first.size() == 1 && !has_nan(activity.first);
    const bool plausible = activity.comparable_pairs == 0 && (activity.had_contrast || lone_number);
    if (!activity.reacted && !plausible) idle.push_back(name);
  }
  return idle;
}

Verification Evidence::conclude(std::string_view data) {
  result_.inner_tensors = std::max(matching_inner_.size(), steps_);
  if (result_.samples == 0) result_.outputs.clear();
  if (is_closed()) return result_;

  const Strings idle = idle_outputs();
  const std::string idle_text = fmt::format("{} hardly reacted to the {}", quoted_list(idle), data);
  const bool inner_vouch = result_.inner_tensors > 0 && doubtful_inner_.empty();
  if (random_outputs_.size() == result_.outputs.size() && !inner_vouch) {
    close(Status::not_verified, "every output is random, so only shapes and types were compared");
    return result_;
  }
  if (!idle.empty() && idle.size() == activity_.size() && !inner_vouch) {
    const std::string doubt =
        doubtful_inner_.empty() ? "" : fmt::format(", and the inner tensor {} differs", in_quotes(doubtful_inner_));
    close(Status::not_verified,
          fmt::format("the outputs agree, but that proves little: {}{}; give a real sample with --input", idle_text,
                      doubt));
    return result_;
  }

  if (!idle.empty()) note(idle_text + "; a real sample (--input) would prove more");
  if (!random_outputs_.empty())
    note(names_text(random_outputs_) + " is random, so only its shape and type were compared");
  if (!amplified_outputs_.empty()) {
    note(fmt::format(
        "{} moved by more than the tolerance, at ties or thresholds or where the original amplifies rounding; {}",
        names_text(amplified_outputs_),
        steps_ > 0 ? "each step matches when it gets the original's inputs" : "a fault of that size would go unseen"));
  }
  double worst = 0;
  for (const auto& output : result_.outputs) worst = std::max(worst, output.error);
  const std::string error = worst > 0 ? fmt::format("largest error {:.1e}", worst) : "within rounding";
  const std::string inner = result_.inner_tensors > 0 ? " and " + count_of(result_.inner_tensors, "inner tensor") : "";
  close(Status::matches, fmt::format("{}{} {} on {} of {} ({})", count_of(result_.outputs.size(), "output"), inner,
                                     result_.outputs.size() + result_.inner_tensors == 1 ? "matches" : "match",
                                     count_of(result_.samples, "sample"), data, same_bits_ ? "same bits" : error));
  return result_;
}

}  // namespace onnxfit::verification
