#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "onnxfit/error.hpp"

namespace onnxfit::test {

/// A test with an empty folder of its own.
class Scratch : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  [[nodiscard]] std::string at(const std::string& name) const { return root_ + "/" + name; }

 private:
  std::string root_ = testing::TempDir() + "onnxfit-XXXXXX";
};

template <typename Action>
testing::AssertionResult fails_with(const std::string& words, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string(error.what()).find(words) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "it said: " << error.what();
  }
  return testing::AssertionFailure() << "it did not fail";
}

}  // namespace onnxfit::test
