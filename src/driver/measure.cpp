#include "driver/measure.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "ops/opsets/export.hpp"
#include "runtime/ranges.hpp"
#include "verify/samples.hpp"
#include "verify/test_data.hpp"

namespace onnxfit {
namespace {

bool covers_inputs(const Samples& samples, const CanonicalModel& model) {
  const auto is_given = [&](const Value* input) { return samples.feeds.front().contains(input->name); };
  return !samples.feeds.empty() && std::ranges::all_of(model.graph->inputs(), is_given);
}

void note_failure(Strings& notes, const Error& error) {
  const std::string note = fmt::format("Ranges were not measured: {}", error.what());
  if (std::ranges::find(notes, note) == notes.end()) notes.push_back(note);
}

}  // namespace

NamedTensors completed_feed(const CanonicalModel& model, const NamedTensors& given) {
  using namespace verification;
  const Reference reference = Reference::of(export_model(model)).value_or(Reference());
  const std::vector<InputShapes> shapes = candidate_shapes(*model.graph, *model.graph, given, SizeKind::usual);
  if (shapes.empty()) fail("the inputs' sizes are unknown");
  return make_sample(*model.graph, reference, shapes.front(), given, {Distribution::positive});
}

std::vector<NamedTensors> complete_feeds(const Samples& samples, const NamedTensors& defaults,
                                         const CanonicalModel& imported) {
  Samples all = samples;
  for (NamedTensors& feed : all.feeds) feed.insert(defaults.begin(), defaults.end());
  return covers_inputs(all, imported) ? all.feeds : std::vector<NamedTensors>();
}

Samples read_samples(const Request& request, const FileModel& original, const CanonicalModel& imported,
                     Strings& notes) {
  Samples samples{.arrays = load_samples(request.samples, input_names(original), notes)};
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
    return observe_ranges(imported, samples.feeds);
  } catch (const Error& error) {
    note_failure(notes, error);
    return {};
  }
}

Measurements measure_boundaries(Report& report, const CanonicalModel& model, const Partition& partition,
                                const Target& target, const Samples& samples) {
  const bool quantizes = target.profile().quantizes;
  const bool given = covers_inputs(samples, model);
  // Verification has shown that the model runs, and the user did not ask to spare it.
  const bool may_seed = report.verification->status == Verification::Status::matches;
  if (!quantizes && (partition.stages.size() < 2 || samples.feeds.empty())) return {};
  if (!given && !may_seed) return {};

  report_progress("measuring ranges");
  try {
    const NamedTensors partial = samples.feeds.empty() ? NamedTensors() : samples.feeds.front();
    const std::vector<NamedTensors> feeds = given ? samples.feeds : std::vector{completed_feed(model, partial)};
    Measurements measurements = measure_tensors(model, boundary_tensors(partition), feeds);
    if (!measurements.empty()) report.measured_on = given ? Report::Data::samples : Report::Data::seeded;
    return measurements;
  } catch (const Error& error) {
    note_failure(report.notes, error);
    return {};
  }
}

}  // namespace onnxfit
