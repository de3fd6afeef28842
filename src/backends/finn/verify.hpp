#pragma once

#include <vector>

#include "verify/verify.hpp"

namespace onnxfit::finn {

/// Runs the stages, then the original with the stages' codes put in after each of its quantizers.
/// Every code must be the original's own, or its neighbour where float32 cannot tell the side of
/// a boundary. So a tie neither spreads through the network nor excuses any other difference.
Verification verify_streamlined(const FileModel& original, const std::vector<const FileModel*>& stages,
                                const VerifyOptions& options);

}  // namespace onnxfit::finn
