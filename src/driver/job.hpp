#pragma once

#include "driver/destination.hpp"
#include "driver/measure.hpp"
#include "driver/output_bundle.hpp"

namespace onnxfit {

/// What `fit` and `cut` begin and end with. A graph of 100,000 nodes takes 100 MB, so they empty `original` and
/// `imported` as soon as nothing needs them.
struct Job {
  /// Reads the model and the samples. Throws `Error` at once for a folder that cannot be replaced.
  Job(Report::Command command, const Source& model, const Request& given, const std::string& folder, Destination& into);

  /// Runs the chain of stages beside the original, unless the request says not to. False if the results differ.
  bool verify(const OutputBundle& bundle, const Backend& backend);
  /// All at once or not at all. The report gets a note if an earlier result was set aside.
  void write(OutputBundle bundle, std::string html);

  const Request& request;
  const Source& source;
  Strings data_files;
  Strings edge_notes;
  /// With the edges that the request asks for, and with --cache-length the fixed caches.
  FileModel original;
  Destination& destination;
  OutputFolder& output;
  NamedTensors defaults;
  CanonicalModel imported;
  Report report;
  Samples samples;
  std::vector<StateTensor> state;
  std::optional<Verification> cache_verification;
};

}  // namespace onnxfit
