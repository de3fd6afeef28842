#pragma once

#include "calibration/observe.hpp"
#include "io/output_folder.hpp"
#include "partition/plan.hpp"
#include "target/quantization_scheme.hpp"

namespace onnxfit::calibration {

/// What each device stage reads for the user's samples, as files for a compiler that quantizes.
class CalibrationSets {
 public:
  CalibrationSets(const Partition& partition, const Plan& plan, CalibrationFormat format);

  /// The files to give the compiler.
  [[nodiscard]] Strings names() const;
  /// Runs the model, a sample at a time. Returns all files that it wrote.
  [[nodiscard]] Strings write(const CanonicalModel& model, Feeds feeds, const OutputFolder& folder) const;

 private:
  struct Set {
    /// How its files' names begin.
    std::string stem;
    Strings inputs;
  };

  CalibrationFormat format_;
  std::vector<Set> sets_;
};

}  // namespace onnxfit::calibration
