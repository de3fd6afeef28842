#pragma once

#include <random>
#include <vector>

#include "ops/linear_layer.hpp"
#include "target/quantization_scheme.hpp"

namespace onnxfit::calibration {

/// The operands of a DequantizeLinear.
struct QuantizedConstant {
  Tensor codes;
  /// One, or one for each position along `axis`.
  std::vector<float> scales;
  double zero_point = 0;
  int64_t axis = 0;

  [[nodiscard]] std::vector<float> reals() const;
};

struct QuantizedLayer {
  /// Symmetric int8.
  QuantizedConstant weights;
  /// The bias to go with them, in floats. Empty for a layer that has none and needs none.
  std::vector<float> bias;
};

/// Leaves half of int32 for the sums.
inline constexpr double most_bias_code = 0x1p30;

/// What a layer reads, as the first and second moments of its patches, and the rounding that suits that.
class LayerCalibration {
 public:
  /// `samples` is how often `add` will be called.
  LayerCalibration(const Node& node, const QuantizationScheme& scheme, size_t samples);

  /// Takes some patches of one run's input.
  void add(const Tensor& input);

  /// Rounds one input's weights at a time, and lets those that are still floats make up for the error, as far as their
  /// inputs are correlated (GPTQ). What is left of the mean error goes into the bias.
  /// `input_scale` is the finest that the input may get, for which the bias must fit in int32.
  [[nodiscard]] QuantizedLayer round(double input_scale) const;

 private:
  /// The columns of one group's patches that are rounded together.
  struct Block {
    int64_t group = 0;
    int64_t first = 0;
    int64_t size = 0;
    /// Sums over the patches: of each column, and the lower triangle of their products. Both are about `origin`. With
    /// bias correction that is the first sample's mean, so that float32 keeps a small variance beside a large mean.
    std::vector<float> origin;
    std::vector<float> sums;
    std::vector<float> products;
  };

  [[nodiscard]] std::vector<int64_t> patch_offsets(const Ints& dims, int64_t count);
  struct Errors {
    /// For each output, in steps: the mean error, and the sum of squared ones.
    std::vector<float> mean;
    std::vector<float> squares;
  };
  void round_block(const Block& block, std::vector<float>& steps, Errors& sums) const;

  const Node* node_;
  const QuantizationScheme* scheme_;
  LinearLayer layer_;
  std::vector<Block> blocks_;
  int64_t patches_per_sample_ = 0;
  int64_t patches_ = 0;
  bool corrects_bias_;
  std::minstd_rand random_;
};

}  // namespace onnxfit::calibration
