#pragma once

#include <fmt/format.h>

#include <utility>

#include "onnxfit/error.hpp"

namespace onnxfit {

/// Reports bad usage or input: say what was found, what is needed and what to try.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// A stated limit was passed. Code that tolerates other errors lets this one through.
class LimitError : public Error {
 public:
  using Error::Error;
};

}  // namespace onnxfit
