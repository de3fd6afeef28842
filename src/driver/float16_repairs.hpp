#pragma once

#include <memory>
#include <set>

#include "driver/measure.hpp"
#include "rewrite/legalizer.hpp"

namespace onnxfit {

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

}  // namespace onnxfit
