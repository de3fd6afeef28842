#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/tensor.hpp"

namespace onnxfit {

struct Tolerance {
  /// On the whole tensor's L2 error. A channel may be 10 times worse, and one element 30 times.
  double relative = 1e-4;
  /// Taken off each element's error first.
  double absolute = 0;
  /// The share of integer or Boolean elements that may differ.
  double flips = 0;
  /// Judges a faint channel by its own size, however strong the others are.
  bool faint_channels = false;
  /// Where the original gives NaN or infinity, so must the fitted model.
  bool same_non_finite = false;
};

/// How far a tensor of the original moves when only its rounding changes.
struct NoiseBound {
  /// For each element; empty before the first `widen`.
  std::vector<double> spread;
  bool shape_changes = false;

  void widen(const Tensor& expected, const Tensor& perturbed);
};

struct Difference {
  bool matches = true;
  /// Relative, with a channel's and an element's error scaled to count like the whole tensor's.
  double error = 0;
  /// Continues "output 'y' ...".
  std::string text;
  bool same_bits = false;
  /// The two disagree about a NaN or an infinity.
  bool is_non_finite = false;
};

/// Relative L2 errors. Both are infinite if the two differ in a NaN or an infinity.
struct Deviation {
  double whole = 0;
  /// Large channels drown out small ones in `whole`, as boxes do scores. Channels are sought along
  /// the second axis and along the last.
  double worst_channel = 0;
};
/// Of arithmetic tensors of one size, with no allowance. The channels are those of `expected`.
Deviation deviation(const Tensor& expected, const Tensor& actual);

/// The same type, shape and bits. Weights are read a piece at a time.
bool same_elements(const Tensor& a, const Tensor& b);

Difference compare(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance);
/// Whether `bound` accounts for the difference.
bool within_noise(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance, const NoiseBound& bound);

/// Whether two sets of indices along an axis of `data` pick equal elements, and none twice.
bool picks_ties(const Tensor& data, int64_t axis, const Tensor& expected, const Tensor& actual,
                const Tolerance& tolerance, const NoiseBound& data_bound);

/// Whether some finite elements differ clearly from others.
bool has_contrast(const Tensor& tensor, const Tolerance& tolerance);
bool has_nan(const Tensor& tensor);

}  // namespace onnxfit
