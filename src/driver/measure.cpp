#include "driver/measure.hpp"

#include <algorithm>

#include "base/progress.hpp"
#include "ops/opsets/export.hpp"
#include "partition/default_inputs.hpp"
#include "runtime/ranges.hpp"
#include "verify/samples.hpp"
#include "verify/test_data.hpp"

namespace onnxfit {
namespace {

bool covers_inputs(const Samples& samples, const Model& model) {
  const auto is_given = [&](const Value* input) {
    return samples.feeds.front().contains(input->name) || samples.defaults.contains(input->name);
  };
  return !samples.feeds.empty() && std::ranges::all_of(model.graph->inputs(), is_given);
}

/// A copy that can run on the user's samples: the defaults that they do not override are constants.
CanonicalModel with_unfed_defaults(const CanonicalModel& model, const Samples& samples) {
  NamedTensors unfed = samples.defaults;
  std::erase_if(unfed, [&](const auto& entry) { return samples.arrays.contains(entry.first); });
  CanonicalModel copy = model.clone();
  restore_defaults(copy, unfed);
  return copy;
}

NamedTensors completed_feed(const CanonicalModel& model, const NamedTensors& given) {
  using namespace verification;
  const Reference reference = Reference::of(export_model(model)).value_or(Reference());
  const std::vector<InputShapes> shapes = candidate_shapes(*model.graph, *model.graph, given, SizeKind::usual);
  if (shapes.empty()) fail("the inputs' sizes are unknown");
  return make_sample(*model.graph, reference, shapes.front(), given, {Distribution::positive});
}

}  // namespace

Feeds Samples::complete_feeds(const CanonicalModel& model) const {
  Feeds all = covers_inputs(*this, model) ? feeds : Feeds();
  for (NamedTensors& feed : all) feed.insert(defaults.begin(), defaults.end());
  return all;
}

NamedTensors Samples::seeded_feed(const CanonicalModel& model) const {
  NamedTensors feed = completed_feed(with_unfed_defaults(model, *this), first_feed());
  feed.insert(defaults.begin(), defaults.end());
  return feed;
}

void note_unmeasured(Strings& notes, const Error& error) {
  add_note(notes, fmt::format("Ranges were not measured: {}", error.what()));
}

Samples read_samples(const Request& request, const FileModel& original, const CanonicalModel& imported,
                     Strings& notes) {
  Samples samples{.arrays = load_samples(request, input_names(original, request.pins), notes),
                  .defaults = default_values(original)};
  NamedTensors fed = samples.arrays;
  for (const auto& [name, numbers] : request.pins.values) fed.erase(name);
  samples.feeds = split_samples(*imported.graph, fed);
  return samples;
}

std::map<std::string, Range> ranges_for(const Target& target, const CanonicalModel& imported, const Samples& samples,
                                        Strings& notes) {
  if (!target.profile().quantizes || !covers_inputs(samples, imported)) return {};
  report_progress("measuring ranges");
  try {
    return observe_ranges(with_unfed_defaults(imported, samples), samples.feeds);
  } catch (const Error& error) {
    note_unmeasured(notes, error);
    return {};
  }
}

Measurements measure_boundaries(Report& report, const CanonicalModel& model, const Partition& partition,
                                const Target& target, const Samples& samples) {
  const bool quantizes = target.profile().quantizes;
  const bool given = covers_inputs(samples, model);
  // Verification has shown that the model runs, and the user did not ask to spare it.
  const bool may_seed = report.verification && report.verification->status == Verification::Status::matches;
  if (!quantizes && (partition.stages.size() < 2 || samples.feeds.empty())) return {};
  if (!given && !may_seed) return {};

  report_progress("measuring ranges");
  try {
    const CanonicalModel fed = with_unfed_defaults(model, samples);
    const Feeds feeds = given ? samples.feeds : Feeds{completed_feed(fed, samples.first_feed())};
    Measurements measurements = measure_tensors(fed, boundary_tensors(partition), feeds);
    if (!measurements.empty()) report.measured_on = given ? Report::Data::samples : Report::Data::seeded;
    return measurements;
  } catch (const Error& error) {
    note_unmeasured(report.notes, error);
    return {};
  }
}

}  // namespace onnxfit
