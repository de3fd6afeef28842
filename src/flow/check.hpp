#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "flow/assume.hpp"
#include "flow/request.hpp"
#include "report/report.hpp"

namespace onnxfit {

/// Checks one model on any number of targets. It is read and lifted once, and nothing is run.
class Checker {
 public:
  /// `request.target` is ignored.
  Checker(Source source, Request request);

  /// A report for each of `specs`, which are as in `Target::load`. Several are checked side by side.
  /// If `html` is given, there must be one, and it receives the report as a page.
  std::vector<Report> check(const Strings& specs, std::string* html = nullptr);

 private:
  Report check_target(const std::string& spec, std::string* html);
  /// Null if no common size suits the model.
  const Assumption* assumption();
  /// Fits the model as `fit` would, under assumed sizes if dynamic ones stand in the way.
  std::optional<Fitting> forecast(Report& report, const Target& target);
  std::optional<Fitting> try_fitting(const Model& lifted, const Target& target, Strings& notes) const;
  [[nodiscard]] std::string next_command(const Report& report, const std::string& spec, const Target& target) const;
  [[nodiscard]] const Model& requested() const { return pinned_ ? *pinned_ : lifted_; }

  Source source_;
  Request request_;
  Model written_;
  Model lifted_;
  std::optional<Model> pinned_;
  std::once_flag assuming_;
  std::optional<Assumption> assumption_;
};

/// Throws `Error` if a page written to `path` would replace a model or one of `inputs`.
void check_page_name(const std::string& path, const Strings& inputs);

}  // namespace onnxfit
