#pragma once

#include "verify/reference.hpp"

namespace onnxfit::verification {

struct Noise {
  /// Each odd one mirrors the even one before it, so between them they cross a near threshold.
  int variant = 0;
  /// Otherwise a result that ONNX Runtime itself gives only to an absolute error gets such noise too.
  bool relative_only = false;
  /// One factor for each result, which shows less but takes a tenth of the time.
  bool per_tensor = false;
};

/// The original, with seeded noise of a few roundings around each operator that rounds.
/// Its results show how much of a difference the original's own conditioning explains.
FileModel perturbed(const Reference& reference, const Noise& noise);

}  // namespace onnxfit::verification
