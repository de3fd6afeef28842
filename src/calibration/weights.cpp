#include "calibration/weights.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/progress.hpp"
#include "ops/geometry.hpp"
#include "ops/traits.hpp"

namespace onnxfit::calibration {
namespace {

using Eigen::MatrixXf;
using Eigen::VectorXf;

constexpr float most_code = 127;
/// Time and memory grow with this, and the gain hardly does.
constexpr int64_t most_block_size = 400;
constexpr int64_t patches_per_column = 8;
constexpr int64_t fewest_patches = 4096;
/// An error that a whole sample shares survives pooling, so the samples' means count this many times.
constexpr float mean_weight = 2;
/// Of the mean power, added to each column's.
constexpr float damping = 0.01F;
/// A channel with few weights has little room to cancel errors, but one of several scales is likely to suit them.
constexpr int64_t few_weights = 64;
constexpr int scales_tried = 12;
constexpr float scale_spacing = 0.005F;
/// Marks padding among the offsets of a patch.
constexpr int64_t outside = -1;

}  // namespace

std::vector<float> QuantizedConstant::reals() const {
  std::vector<float> elements = codes.floats();
  const int64_t run = scales.size() == 1 ? codes.size() : element_count(std::span(codes.dims()).subspan(axis + 1));
  for (int64_t start = 0; start < codes.size(); start += run) {
    const float scale = scales[start / run % scales.size()];
    for (float& element : std::span(elements).subspan(start, run))
      element = (element - static_cast<float>(zero_point)) * scale;
  }
  return elements;
}

LayerCalibration::LayerCalibration(const Node& node, const QuantizationScheme& scheme, size_t samples)
    : node_(&node),
      scheme_(&scheme),
      layer_(linear_layer_of(node).value()),
      corrects_bias_(layer_.takes_bias && scheme.takes(QuantizationStep::bias_correction)) {
  const int64_t columns = layer_.inputs * layer_.taps;
  const int64_t count = (columns + most_block_size - 1) / most_block_size;
  for (int64_t group = 0; group < layer_.groups; ++group) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t first = columns * i / count;
      blocks_.push_back({group, first, (columns * (i + 1) / count) - first});
    }
  }
  const int64_t wanted = std::max(fewest_patches, patches_per_column * columns / count);
  // Shared weights suit no one layer, and a transposed convolution has no patches.
  if (node.input(1)->uses().size() == 1 && !has(node, Trait::transposed))
    patches_per_sample_ = (wanted / static_cast<int64_t>(samples)) + 1;
}

/// For each tap, and then for each of `count` places, where the patch reads its first channel.
std::vector<int64_t> LayerCalibration::patch_offsets(const Ints& dims, int64_t count) {
  const std::span<const int64_t> image = std::span(dims).last(-layer_.data_axis - 1);
  const int64_t volume = element_count(image) * dims.end()[layer_.data_axis];
  const int64_t batch = element_count(dims) / volume;
  const Window window = image.empty() ? Window() : window_of(*node_).value_or(Window());
  std::vector<int64_t> offsets(layer_.taps * count, outside);
  for (int64_t row = 0; row < count && window.rank() == image.size(); ++row) {
    Ints corner;
    for (size_t axis = 0; axis < image.size(); ++axis) {
      const int64_t room = image[axis] + window.pads[axis] + window.pads[axis + image.size()] - window.extent(axis);
      const auto place = static_cast<int64_t>(random_() % ((room / window.strides[axis]) + 1));
      corner.push_back((place * window.strides[axis]) - window.pads[axis]);
    }
    const int64_t item = count >= batch ? row % batch : static_cast<int64_t>(random_() % batch);
    for (int64_t tap = 0; tap < layer_.taps; ++tap) {
      int64_t offset = item * volume;
      int64_t stride = 1;
      int64_t rest = tap;
      for (size_t axis = image.size(); axis-- > 0 && offset != outside; stride *= image[axis]) {
        const int64_t at = corner[axis] + (rest % window.kernel[axis] * window.dilations[axis]);
        offset = at >= 0 && at < image[axis] ? offset + (at * stride) : outside;
        rest /= window.kernel[axis];
      }
      offsets[(tap * count) + row] = offset;
    }
  }
  return offsets;
}

void LayerCalibration::add(const Tensor& input) {
  const int64_t count = std::min(patches_per_sample_, input.size() / (layer_.groups * layer_.inputs));
  if (count == 0) return;
  const std::vector<int64_t> offsets = patch_offsets(input.dims(), count);
  const int64_t plane = element_count(std::span(input.dims()).last(-layer_.data_axis - 1));
  const std::vector<float> elements = input.floats();
  for (Block& block : blocks_) {
    MatrixXf patches(count, block.size);
    for (int64_t column = 0; column < block.size; ++column) {
      const int64_t channel = (block.group * layer_.inputs) + ((block.first + column) / layer_.taps);
      const int64_t* offset = &offsets[(block.first + column) % layer_.taps * count];
      for (int64_t row = 0; row < count; ++row)
        patches(row, column) = offset[row] == outside ? 0 : elements[offset[row] + (channel * plane)];
    }
    if (block.origin.empty()) {
      block.origin.resize(block.size);
      if (corrects_bias_) VectorXf::Map(block.origin.data(), block.size) = patches.colwise().mean();
    }
    patches.rowwise() -= VectorXf::Map(block.origin.data(), block.size).transpose();
    const VectorXf mean = patches.colwise().mean();
    block.sums.resize(block.size);
    VectorXf::Map(block.sums.data(), block.size) += mean * static_cast<float>(count);

    if (!scheme_->takes(QuantizationStep::rounding)) continue;
    patches.rowwise() += mean.transpose() * (mean_weight - 1);
    block.products.resize(block.size * block.size);
    MatrixXf::Map(block.products.data(), block.size, block.size)
        .selfadjointView<Eigen::Lower>()
        .rankUpdate(patches.transpose());
  }
  patches_ += count;
}

/// With the products factored as L Lᵀ, the output's squared error is |E L|² for the weights' errors E. Each column of
/// that depends only on the same and later columns of E, so going backwards, each rounding can cancel what came before.
void LayerCalibration::round_block(const Block& block, std::vector<float>& steps, Errors& sums) const {
  const int64_t size = block.size;
  // The strongest inputs go first, while most others can still make up for them.
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  MatrixXf factor;
  if (!block.products.empty() && VectorXf::Map(block.products.data(), size * size).allFinite()) {
    MatrixXf products = MatrixXf::Map(block.products.data(), size, size).selfadjointView<Eigen::Lower>();
    if (corrects_bias_) {
      // The bias takes the mean error, so the rounding need not.
      const VectorXf total = VectorXf::Map(block.sums.data(), size) * mean_weight;
      products -= total * total.transpose() / static_cast<float>(patches_);
    }
    std::ranges::stable_sort(order, {}, [&](int64_t column) { return products(column, column); });
    // Few patches show correlations that are not there.
    products.diagonal() *= 1 + std::min(1.0F, 0.5F * static_cast<float>(size) / static_cast<float>(patches_));
    products.diagonal().array() += damping * products.diagonal().mean();
    const Eigen::LLT<MatrixXf> cholesky(MatrixXf(products(order, order)));
    if (cholesky.info() == Eigen::Success) factor = cholesky.matrixL();
  }
  const int64_t outputs = layer_.outputs / layer_.groups;
  MatrixXf errors(outputs, size);
  VectorXf carried = VectorXf::Zero(outputs);
  for (int64_t k = size - 1; k >= 0; --k) {
    const int64_t later = size - 1 - k;
    if (factor.size() > 0) carried.noalias() = errors.rightCols(later) * factor.col(k).tail(later) / factor(k, k);
    const float strength = factor.size() > 0 ? factor(k, k) : 1;
    const int64_t column = block.first + order[k];
    const float mean =
        patches_ > 0 ? block.origin[order[k]] + (block.sums[order[k]] / static_cast<float>(patches_)) : 0;
    for (int64_t row = 0; row < outputs; ++row) {
      const int64_t output = (block.group * outputs) + row;
      float& weight = steps[layer_.position(output, column / layer_.taps) + (column % layer_.taps)];
      const float code = std::clamp(std::nearbyint(weight + carried[row]), -most_code, most_code);
      errors(row, k) = std::exchange(weight, code) - code;
      sums.mean[output] += errors(row, k) * mean;
      const float left = (errors(row, k) + carried[row]) * strength;
      sums.squares[output] += left * left;
    }
  }
}

QuantizedLayer LayerCalibration::round(double input_scale) const {
  const Tensor& tensor = *node_->constant_input(1);
  std::vector<float> weights = tensor.floats();
  const auto for_each_weight = [&](const auto& visit) {
    for (int64_t o = 0; o < layer_.outputs; ++o) {
      for (int64_t i = 0; i < layer_.inputs; ++i) {
        for (float& weight : std::span(weights).subspan(layer_.position(o, i), layer_.taps)) visit(o, weight);
      }
    }
  };
  std::vector<float> bias = node_->input(2) ? node_->constant_input(2)->floats() : std::vector<float>(layer_.outputs);
  std::vector<float> scales(layer_.outputs);
  for_each_weight([&](int64_t o, float weight) { scales[o] = std::max(scales[o], std::abs(weight) / most_code); });
  // Devices multiply by the ratios of scales in fixed point, so a channel of zeros must not get a vanishing one.
  const float least = std::max(std::ranges::max(scales) * 0x1p-16F, 0x1p-60F);
  for (int64_t o = 0; o < layer_.outputs; ++o) {
    const double for_bias = scheme_->float_bias ? 0 : std::abs(bias[o]) / input_scale / most_bias_code;
    scales[o] = std::max({scales[o], least, static_cast<float>(for_bias)});
  }
  const bool per_channel = scheme_->per_channel.contains(node_->op);
  if (!per_channel) std::ranges::fill(scales, std::ranges::max(scales));

  const auto round_all = [&](const std::vector<float>& own) {
    for_each_weight([&](int64_t o, float& weight) { weight /= own[o]; });
    Errors sums{std::vector<float>(layer_.outputs), std::vector<float>(layer_.outputs)};
    for (const Block& block : blocks_) {
      checkpoint();
      round_block(block, weights, sums);
    }
    return sums;
  };
  if (per_channel && layer_.inputs * layer_.taps <= few_weights && scheme_->takes(QuantizationStep::rounding)) {
    const std::vector<float> exact = weights;
    std::vector<float> tried = scales;
    std::vector<float> best(layer_.outputs, HUGE_VALF);
    for (int i = 0; i < scales_tried; ++i, weights = exact) {
      const Errors sums = round_all(tried);
      for (int64_t o = 0; o < layer_.outputs; ++o) {
        const float error = std::sqrt(sums.squares[o]) * tried[o];
        if (error < best[o]) std::tie(best[o], scales[o]) = std::pair(error, tried[o]);
        tried[o] *= 1 + scale_spacing;
      }
    }
  }
  const std::vector<float> mean_errors = round_all(scales).mean;
  const bool corrects = corrects_bias_ && patches_ > 0;
  for (int64_t o = 0; corrects && o < layer_.outputs; ++o)
    bias[o] += std::isfinite(mean_errors[o]) ? mean_errors[o] * scales[o] : 0;
  if (!corrects && !node_->input(2)) bias.clear();
  if (!per_channel) scales.resize(1);

  std::vector<std::byte> codes(weights.size());
  std::ranges::transform(weights, codes.begin(),
                         [](float code) { return static_cast<std::byte>(static_cast<int8_t>(code)); });
  return {{{DType::int8, tensor.dims(), Bytes::owning(std::move(codes))}, std::move(scales), 0, layer_.weight_axis},
          std::move(bias)};
}

}  // namespace onnxfit::calibration
