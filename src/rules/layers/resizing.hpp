#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/node.hpp"

// What a Resize computes, one axis at a time.
namespace onnxfit::layers {

struct ResizeAxis {
  Dim input;
  Dim output;
  double scale = 1;
  /// The region of tf_crop_and_resize.
  double start = 0;
  double end = 1;

  [[nodiscard]] bool changes() const { return scale != 1 || start != 0 || end != 1; }
  /// The scale, if it is a whole number.
  [[nodiscard]] std::optional<int64_t> factor() const;
};

struct Resizing {
  std::string mode;
  std::string coordinates;
  std::string rounding;
  double cubic_a = 0;
  bool exclude_outside = false;
  bool antialias = false;
  double extrapolation = 0;
  /// One per axis of the input.
  std::vector<ResizeAxis> axes;

  [[nodiscard]] Ints changed_axes() const;
};

/// Nothing if a scale or the region is not known.
std::optional<Resizing> resizing_of(const Node& node);

struct Source {
  int64_t index = 0;
  double weight = 0;
};
/// One output position as a weighted sum, by ascending index. Empty where the result is `extrapolation`.
using Blend = std::vector<Source>;

/// A blend for each output position of an axis. Nothing if its size is dynamic or huge.
std::optional<std::vector<Blend>> blends_of(const Resizing& resizing, size_t axis);

/// Whether both provably give the same results.
bool equivalent(const Resizing& a, const Resizing& b);

}  // namespace onnxfit::layers
