#pragma once

#include <cstddef>
#include <functional>

namespace onnxfit {

/// Runs `work` for each index on up to `jobs` threads; 0 means one for each core. Meanwhile this
/// thread calls `tick`. An exception from either stops the rest at their next `checkpoint()`.
void in_parallel(size_t count, size_t jobs, const std::function<void(size_t)>& work, const std::function<void()>& tick);

}  // namespace onnxfit
