#pragma once

#include <vector>

#include "driver/request.hpp"
#include "report/report.hpp"

// Ranges of tensors, from running the model. What cannot be measured is left out, with a note.
namespace onnxfit {

/// The user's data.
struct Samples {
  /// By the original's input names, as given.
  NamedTensors arrays;
  /// One for each run of the pinned model. They may lack some inputs.
  std::vector<NamedTensors> feeds;
};

/// Throws `Error` for data that does not suit the model.
Samples read_samples(const Request& request, const FileModel& original, const CanonicalModel& imported, Strings& notes);

/// One run's data: what is given, and seeded data for the rest.
NamedTensors completed_feed(const CanonicalModel& model, const NamedTensors& given);
/// The user's feeds with the inputs' defaults, or none if they leave an input out.
std::vector<NamedTensors> complete_feeds(const Samples& samples, const NamedTensors& defaults,
                                         const CanonicalModel& imported);

/// `PartitionOptions::observed_ranges`. Only the user's own data may move a cut.
std::map<std::string, Range> ranges_for(const Target& target, const CanonicalModel& imported, const Samples& samples,
                                        Strings& notes);

/// Measures the tensors at the cuts of a canonical model: on the user's samples, else for a target that
/// quantizes on seeded data. Sets `report.measured_on`.
Measurements measure_boundaries(Report& report, const CanonicalModel& model, const Partition& partition,
                                const Target& target, const Samples& samples);

}  // namespace onnxfit
