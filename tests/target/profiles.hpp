#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <string>

#include "onnxfit/error.hpp"
#include "support/models.hpp"
#include "target/target.hpp"

namespace onnxfit::test {

/// A profile in a temporary file.
class ProfileFile {
 public:
  explicit ProfileFile(const std::string& text, const std::string& stem = "mine")
      : name_(std::to_string(getpid()) + "-" + stem + ".toml") {
    std::ofstream(path(), std::ios::binary) << text;
  }
  ~ProfileFile() { static_cast<void>(std::remove(path().c_str())); }
  ProfileFile(const ProfileFile&) = delete;
  ProfileFile& operator=(const ProfileFile&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string path() const { return testing::TempDir() + name_; }

 private:
  std::string name_;
};

/// The target of a profile whose first line is left out.
inline Target target_of(const std::string& text) { return Target::load(ProfileFile("format = 1\n" + text).path()); }

/// The legality on the graph's node that gives `y`.
inline Legality verdict_on(const Target& target, std::string_view graph, int opset = 21) {
  const CanonicalModel model = imported(graph);
  return target.check_with_bodies(*value(model, "y").producer(), opset);
}

template <typename Action>
std::string error_from(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

inline testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  return testing::AssertionResult(text.find(part) != std::string::npos) << text;
}

}  // namespace onnxfit::test
