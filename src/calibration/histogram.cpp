#include "calibration/histogram.hpp"

#include <algorithm>
#include <bit>
#include <vector>

namespace onnxfit::calibration {
namespace {

/// Leaves the sign, the exponent and 5 bits of the mantissa.
constexpr uint32_t dropped_bits = 18;
/// Clipping errs in one direction and hits the largest values, and new data goes further out than the samples did.
constexpr double clipping_weight = 16;
/// Each end is tried at this many places, down to a 64th of the whole.
constexpr int candidates = 48;
constexpr double candidates_per_octave = 8;
/// In deviations of the samples' extremes. Gumbel's distribution has 0.78, and real data has longer tails.
constexpr double tail_scale = 1.2;
constexpr int tail_bins = 8;
constexpr double few_elements = 4096;

}  // namespace

void Histogram::Spread::add(double extreme) {
  ++count;
  sum += extreme;
  squares += extreme * extreme;
}

double Histogram::Spread::deviation() const {
  return count < 2 ? 0 : std::sqrt(std::max(squares - (sum * sum / count), 0.0) / (count - 1));
}

void Histogram::add(std::span<const float> numbers) {
  std::vector<uint32_t> counts(size_t{1} << (32 - dropped_bits));
  float low = 0;
  float high = 0;
  for (const float number : numbers) {
    if (!std::isfinite(number)) continue;
    ++counts[std::bit_cast<uint32_t>(number) >> dropped_bits];
    low = std::min(low, number);
    high = std::max(high, number);
  }
  extremes_ = {std::min<double>(extremes_.low, low), std::max<double>(extremes_.high, high)};
  lows_.add(low);
  highs_.add(high);
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    if (counts[bin] > 0) counts_[bin] += counts[bin];
  }
}

Range Histogram::best_range(const Range& whole, double steps, bool symmetric, bool keeps_low) const {
  std::vector<std::pair<double, double>> bins;
  double total = 0;
  for (const auto& [bin, count] : counts_) {
    total += count;
    const float middle = std::bit_cast<float>((uint32_t{bin} << dropped_bits) | (1U << (dropped_bits - 1)));
    bins.emplace_back(std::clamp<double>(middle, whole.low, whole.high), count);
  }
  // As many new samples would go beyond each extreme about once, by an exponentially distributed amount. That matters
  // in a tensor of few elements, such as a pooled one.
  const bool is_small = total <= few_elements * highs_.count;
  for (int i = 0; is_small && i < tail_bins; ++i) {
    const double distance = tail_scale * (i + 0.5);
    const double count = std::exp(-i) - std::exp(-i - 1);
    bins.emplace_back(std::clamp(extremes_.low - (distance * lows_.deviation()), whole.low, whole.high), count);
    bins.emplace_back(std::clamp(extremes_.high + (distance * highs_.deviation()), whole.low, whole.high), count);
  }
  const auto error = [&](const Range& range) {
    const double step = (symmetric ? 2 * std::max(-range.low, range.high) : range.high - range.low) / steps;
    double sum = 0;
    for (const auto& [x, count] : bins) {
      const double clipped = x - std::clamp(x, range.low, range.high);
      sum += count * ((clipping_weight * clipped * clipped) + std::min(x * x, step * step / 12));
    }
    return sum;
  };
  Range best = whole;
  double least = error(best);
  const auto offer = [&](const Range& range) {
    if (const double own = error(range); own < least) std::tie(best, least) = std::pair(range, own);
  };
  for (int i = 1; i <= candidates; ++i) {
    const double part = std::exp2(-i / candidates_per_octave);
    const double bound = part * std::max(-whole.low, whole.high);
    if (!symmetric) offer({best.low, whole.high * part});
    if (keeps_low) continue;
    offer(symmetric ? Range{std::max(whole.low, -bound), std::min(whole.high, bound)}
                    : Range{whole.low * part, best.high});
  }
  return best;
}

}  // namespace onnxfit::calibration
