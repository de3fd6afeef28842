#pragma once

#include <functional>
#include <memory>
#include <set>

#include "driver/measure.hpp"
#include "precision/simulation.hpp"
#include "rewrite/legalizer.hpp"

namespace onnxfit {

/// Throws `Error` if float16 is asked of a back end, which has its own arithmetic.
bool computes_in_float16(const Target& target, const Options& options);

/// The steps that fitting takes for a float16 device, for one attempt. See docs/float16.md.
class Float16Fitter {
 public:
  /// `hosted` are the user's nodes, as in `Origin::nodes`, that earlier attempts found faults in.
  Float16Fitter(const Target& target, const FitContext& context, const std::set<uint32_t>& hosted)
      : target_(target), context_(context), hosted_(hosted) {}

  [[nodiscard]] bool must_stay_on_host(const Node& node) const;
  /// Before legalization, which would hide the masks in arithmetic. Returns whether anything changed.
  bool repair_masks(Fitting& fitting) const;
  /// After it, since rules write norms and products too. May raise the opset, and then replaces `legalizer`.
  void repair(Fitting& fitting, const Rulebook& rules, std::unique_ptr<Legalizer>& legalizer) const;

 private:
  const Target& target_;
  const FitContext& context_;
  const std::set<uint32_t>& hosted_;
};

/// Fits until no device stage has a fault in float16. The nodes with faults go to the host, or the model does not fit.
Fitting fit_in_float16(const Target& target, const FitContext& context,
                       const std::function<Fitting(const Float16Fitter&)>& attempt);

/// What the verification says about float16.
std::string float16_summary(const Fitting& fitting, const Samples& samples);

}  // namespace onnxfit
