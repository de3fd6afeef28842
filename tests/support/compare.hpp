#pragma once

#include <gtest/gtest.h>

#include "io/arrays.hpp"
#include "ir/model.hpp"

namespace onnxfit::test {

/// Seeded inputs. Floats are normal times `scale`, and every fifth is a multiple of a half, to meet
/// breakpoints. Integers are 0 or 1, unless the input's name starts with "n". Dynamic sizes start
/// at `dynamic_size`.
NamedTensors seeded_inputs(const Model& model, double scale, int64_t dynamic_size, unsigned seed = 1);

struct Tolerance {
  /// Of the output's peak.
  double relative = 0;
  double absolute = 0;
};

/// Finite floats may differ by the tolerance. All else must be equal.
testing::AssertionResult agree(const NamedTensors& expected, const NamedTensors& actual, Tolerance tolerance);

}  // namespace onnxfit::test
