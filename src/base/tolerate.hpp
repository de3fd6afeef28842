#pragma once

#include <optional>

#include "base/fail.hpp"

namespace onnxfit {

/// The result of `work`, or nothing if it throws an `Error` other than a `LimitError`.
template <typename Work>
auto unless_error(const Work& work) -> std::optional<decltype(work())> {
  try {
    return work();
  } catch (const LimitError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace onnxfit
