#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace onnxfit {

/// What float16 does to a fitted model. See docs/float16.md.
struct Float16Result {
  /// Stands for the tensors since the point before.
  struct Point {
    std::string tensor;
    /// Relative, on an excerpt of its elements.
    double error = 0;
    /// The largest finite magnitude among those tensors, and the one that has it.
    double peak = 0;
    std::string peak_tensor;
  };

  /// The largest relative L2 error of a float output in the simulation; absent if there was none.
  std::optional<double> error;
  /// The simulation had the user's samples, and not seeded data.
  bool on_samples = false;
  /// In graph order.
  std::vector<Point> along_graph;
  /// The device nodes that were given float16 types, and the Casts that this added.
  size_t converted_nodes = 0;
  size_t casts = 0;
};

}  // namespace onnxfit
