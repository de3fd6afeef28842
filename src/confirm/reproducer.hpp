#pragma once

#include <functional>

#include "ir/model.hpp"

namespace onnxfit::confirm {

/// A model that shows a fault, fit to be sent to the compiler's vendor.
struct Reproducer {
  FileModel model;
  /// Some weights are the user's own, because the fault went away without them.
  bool real_weights = false;
};

/// Drops the metadata of a model as written, and makes up its weights, as far as `still_fails` holds.
Reproducer make_reproducer(const FileModel& written, const std::function<bool(const FileModel&)>& still_fails);

}  // namespace onnxfit::confirm
