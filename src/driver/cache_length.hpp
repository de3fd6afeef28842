#pragma once

#include "driver/request.hpp"
#include "ops/fixed_cache.hpp"
#include "partition/plan.hpp"
#include "verify/verify.hpp"

// --cache-length: see docs/state.md.
namespace onnxfit {

/// Takes the place of the user's model, in fitting and in verification.
struct ModelWithFixedCaches : FixedCaches {
  /// It takes the pins that the user's model took.
  FileModel model;
  int64_t length = 0;
};

ModelWithFixedCaches with_fixed_caches(const FileModel& original, const Pins& pins, int64_t length);

/// Pins the inputs as they were when the plan was made.
void pin_as_planned(Pins& pins, const Graph& original, const Plan& plan);

/// Runs `fixed` on a full and on a half-filled cache, and the user's model on just the entries that they hold.
Verification verify_fixed_caches(const FileModel& original, const ModelWithFixedCaches& fixed, const Pins& pins);
/// The worse of the verifications of a result and of the fixed caches that it was compared with.
Verification with_cache_verification(Verification result, const Verification& caches);

/// What the caller must now feed.
std::string cache_note(const ModelWithFixedCaches& fixed);

}  // namespace onnxfit
