#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "confirm/learned_profile.hpp"
#include "confirm/observations.hpp"
#include "confirm/results.hpp"
#include "driver/output_bundle.hpp"

namespace onnxfit {

/// fit → ask the user's command → narrow its refusal → learn → fit again
class Confirmer {
 public:
  /// Throws `Error` for a command that cannot work. `request` must outlive this.
  Confirmer(const Request& request, const Target& target, const FileModel& original, const NamedTensors& samples);

  /// The last fitting, whose target replaces `target`. It `fits` only if the command accepts its device stages.
  Fitting fit(const CanonicalModel& imported, Target& target, const FitContext& context);

  /// Adds the reproducers and the learned profile to a bundle that goes to `folder`.
  [[nodiscard]] Confirmation keep_in(OutputBundle& bundle, const std::string& folder) const;
  /// Writes them to a new folder beside `folder`, for when nothing else is written.
  [[nodiscard]] Confirmation keep_beside(const std::string& folder) const;

 private:
  struct Attempt;
  /// Any one of them avoids a refusal.
  using Remedies = std::vector<std::vector<confirm::Constraint>>;

  std::optional<Remedies> examine(const Fitting& fitting, const Target& target);
  Remedies investigate(const Fitting& fitting, const Stage& stage, const FileModel& written,
                       const confirm::Answer& refusal, const Target& target);
  void add_finding(const FileModel& refused, const confirm::Answer& answer, Strings nodes);
  [[nodiscard]] bool is_new(const std::vector<confirm::Constraint>& remedy) const;
  std::optional<Attempt> best_attempt(const Remedies& remedies, const CanonicalModel& imported,
                                      const FitContext& context, size_t obstacles_before);
  /// learned.toml and the copies of the user's profiles that it extends, by file name.
  [[nodiscard]] std::map<std::string, std::string> profile_files() const;
  [[nodiscard]] Confirmation located(const std::string& folder) const;

  const Request* request_;
  const FileModel* original_;
  NamedTensors defaults_;
  NamedTensors samples_;
  confirm::ExternalCompiler compiler_;
  confirm::Observations observations_;
  confirm::LearnedProfile learned_;
  std::set<std::string> tried_;
  /// One for each finding, as written.
  std::vector<FileModel> reproducers_;
  Confirmation result_;
};

}  // namespace onnxfit
