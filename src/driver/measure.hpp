#pragma once

#include <vector>

#include "base/fail.hpp"
#include "driver/fitting.hpp"
#include "report/report.hpp"

// Ranges of tensors, from running the model. What cannot be measured is left out, with a note.
namespace onnxfit {

/// The user's data.
struct Samples {
  /// By the original's input names, as given.
  NamedTensors arrays;
  /// One for each run of the pinned model. They may lack some inputs.
  Feeds feeds;
  /// Those of the model's inputs that have one.
  NamedTensors defaults;

  [[nodiscard]] NamedTensors first_feed() const { return feeds.empty() ? NamedTensors() : feeds.front(); }
  /// The feeds with the inputs' defaults, or none if they leave an input out.
  [[nodiscard]] Feeds complete_feeds(const CanonicalModel& model) const;
  /// One run's data: the first feed, the defaults, and seeded data for the rest.
  [[nodiscard]] NamedTensors seeded_feed(const CanonicalModel& model) const;
};

/// Throws `Error` for data that does not suit the model.
Samples read_samples(const Request& request, const FileModel& original, const CanonicalModel& imported, Strings& notes);

void note_unmeasured(Strings& notes, const Error& error);

/// `PartitionOptions::observed_ranges`. Only the user's own data may move a cut.
std::map<std::string, Range> ranges_for(const Target& target, const CanonicalModel& imported, const Samples& samples,
                                        Strings& notes);

/// Measures the tensors at the cuts: on the user's samples, else for a target that quantizes on seeded data.
/// Sets `report.measured_on`.
Measurements measure_boundaries(Report& report, const CanonicalModel& model, const Partition& partition,
                                const Target& target, const Samples& samples);

}  // namespace onnxfit
