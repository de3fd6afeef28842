#pragma once

#include <stdexcept>

namespace onnxfit {

/// Bad usage or input. The message names the cause. The command exits with status 2.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller asked to stop. Nothing was written.
class Interrupted : public std::exception {
 public:
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};

}  // namespace onnxfit
