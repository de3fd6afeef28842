#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "driver/assume.hpp"
#include "driver/request.hpp"
#include "report/report.hpp"

namespace onnxfit {

/// Checks one model on any number of targets. It is read and imported once, and nothing is run.
class Checker {
 public:
  /// `request.target` is ignored.
  Checker(Source source, Request request);

  /// A report for each of `specs`, which are as in `Target::load`. Several are checked side by side.
  /// If `page` names a file, there must be one, and its report is written there as HTML.
  std::vector<Report> check(const Strings& specs, const std::string& page = {});

 private:
  Report check_target(const std::string& spec, std::string* html);
  /// Null if no common size suits the model.
  const Assumption* assumption();
  /// Fits the model as `fit` would, under assumed sizes if dynamic ones stand in the way.
  std::optional<Fitting> forecast(Report& report, const Target& target);
  std::optional<Fitting> try_fitting(const CanonicalModel& imported, const Target& target, Strings& notes) const;
  [[nodiscard]] std::string next_command(const Report& report, const Source& source, Request request,
                                         const Target& target) const;
  [[nodiscard]] const CanonicalModel& requested() const { return pinned_ ? *pinned_ : imported_; }

  Source source_;
  Request request_;
  Strings data_files_;
  FileModel written_;
  NamedTensors defaults_;
  CanonicalModel imported_;
  std::optional<CanonicalModel> pinned_;
  std::once_flag assuming_;
  std::optional<Assumption> assumption_;
};

}  // namespace onnxfit
