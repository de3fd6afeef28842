#include "runtime/deviation.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace onnxfit {
namespace {

/// Fewer elements than this may all be near zero by chance.
constexpr int64_t least_channel_size = 8;
/// A channel with less of the whole's norm than this is float32's rounding noise.
constexpr double faintest_channel = 1e-7;

struct Energy {
  double signal = 0;
  double noise = 0;

  [[nodiscard]] double error(double least_signal) const { return std::sqrt(noise / std::max(signal, least_signal)); }
};

/// The sums of squares of each of `count` channels, whose elements come in runs of `run`.
std::vector<Energy> energies(std::span<const double> expected, std::span<const double> actual, size_t count,
                             size_t run) {
  std::vector<Energy> sums(count);
  for (size_t i = 0; i < expected.size(); ++i) {
    Energy& sum = sums[i / run % count];
    if (std::isfinite(expected[i]) && std::isfinite(actual[i])) {
      sum.signal += expected[i] * expected[i];
      sum.noise += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    } else if (expected[i] != actual[i] && !(std::isnan(expected[i]) && std::isnan(actual[i]))) {
      sum.noise = std::numeric_limits<double>::infinity();
    }
  }
  return sums;
}

}  // namespace

Deviation deviation(std::span<const double> expected, std::span<const double> actual, const Ints& dims) {
  constexpr double tiny = 1e-60;
  const Energy whole = energies(expected, actual, 1, 1).front();
  Deviation result{whole.error(tiny), whole.error(tiny)};
  if (dims.size() < 2 || expected.empty()) return result;
  for (const size_t axis : {size_t{1}, dims.size() - 1}) {
    if (std::ssize(expected) / dims[axis] < least_channel_size) continue;
    const int64_t run = element_count(std::span(dims).subspan(axis + 1));
    const double least_signal = std::max(whole.signal * faintest_channel * faintest_channel, tiny);
    for (const Energy& channel : energies(expected, actual, dims[axis], run)) {
      result.worst_channel = std::max(result.worst_channel, channel.error(least_signal));
    }
  }
  return result;
}

}  // namespace onnxfit
