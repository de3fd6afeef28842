#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "io/files.hpp"
#include "onnxfit/error.hpp"

namespace onnxfit::fuzz {

/// Each fuzzer's work. `Error` is the right answer to bad input; any other exception is a finding.
void try_input(const Bytes& input);

inline void expect(bool holds, const char* finding) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", finding);
  std::abort();
}

/// For reading back what onnxfit itself wrote, where an `Error` is a finding too.
template <typename Action>
auto must_succeed(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    std::abort();
  }
}

}  // namespace onnxfit::fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers): each program has one source file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    onnxfit::fuzz::try_input({.data = reinterpret_cast<const std::byte*>(data), .size = size});
  } catch (const onnxfit::Error&) {
    return 0;
  }
  return 0;
}
