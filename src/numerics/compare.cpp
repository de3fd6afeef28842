#include "numerics/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <set>

#include "base/text.hpp"
#include "ir/elements.hpp"

namespace onnxfit {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double channel_slack = 10;
constexpr double element_slack = 30;
/// Of the average channel: see `Channels::judge`.
constexpr double faint_share = 1e-4;
constexpr double cancelled_share = 3e-2;
/// Elements this large that agree exactly are fillers, like an attention mask's. They would drown the rest.
constexpr double filler_size = 1e4;
/// The fitted model may be this many times further off than the perturbed original.
constexpr double noise_slack = 2;

/// Calls `visit(index, a, b)` for each pair of elements, without converting the tensors whole.
template <typename Visit>
void for_each_pair(const Tensor& a, const Tensor& b, const Visit& visit) {
  constexpr size_t block = 1024;
  const auto size = static_cast<size_t>(a.size());
  const Bytes a_bytes = a.bytes();
  const Bytes b_bytes = b.bytes();
  std::array<double, 2 * block> numbers{};
  double* left = numbers.data();
  double* right = left + block;
  for (size_t start = 0; start < size; start += block) {
    const size_t count = std::min(block, size - start);
    decode_elements(a.dtype(), a_bytes.data + (start * bit_width(a.dtype()) / 8), count, left);
    decode_elements(b.dtype(), b_bytes.data + (start * bit_width(b.dtype()) / 8), count, right);
    for (size_t i = 0; i < count; ++i) visit(start + i, left[i], right[i]);
  }
}

/// Infinite if the two disagree about being NaN or infinite.
double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : infinity;
}

bool same_type(const Tensor& a, const Tensor& b) { return a.dtype() == b.dtype() && a.dims() == b.dims(); }

/// Sums of squares for each position along one axis. Elements must be added in order.
class Channels {
 public:
  Channels(const Ints& dims, size_t axis)
      : axis_(axis), sums_(axis < dims.size() ? static_cast<size_t>(dims[axis]) : 1) {
    for (size_t inner = axis + 1; inner < dims.size(); ++inner) run_ *= dims[inner];
  }

  void add(double signal, double noise) {
    Sum& sum = sums_[channel_];
    sum.signal += signal;
    sum.noise += noise;
    if (++position_ < run_) return;
    position_ = 0;
    if (++channel_ == sums_.size()) channel_ = 0;
  }

  /// A channel near zero is judged against a share of the average one, because cancellation
  /// leaves it with the others' rounding errors. In a short channel that happens by chance.
  void judge(double total_signal, int64_t size, const Tolerance& tolerance, Difference& worst) const {
    const double share = tolerance.faint_channels && length(size) >= 16 ? faint_share : cancelled_share;
    const auto [error, index] = worst_channel(share * share * total_signal / static_cast<double>(sums_.size()));
    if (error / channel_slack <= worst.error) return;
    worst.error = error / channel_slack;
    worst.text = fmt::format("is off by {:.1e} at index {} of axis {}", error, index, axis_);
  }

  [[nodiscard]] int64_t length(int64_t size) const { return size / std::ssize(sums_); }

  /// Its relative error and its index. A smaller sum of squares counts as `least_signal`.
  [[nodiscard]] std::pair<double, ptrdiff_t> worst_channel(double least_signal) const {
    const auto error_of = [&](const Sum& sum) {
      return sum.noise == 0 ? 0 : sum.noise / std::max(sum.signal, least_signal);
    };
    const auto found = std::ranges::max_element(sums_, {}, error_of);
    return {std::sqrt(error_of(*found)), found - sums_.begin()};
  }

 private:
  struct Sum {
    double signal = 0;
    double noise = 0;
  };
  size_t axis_;
  std::vector<Sum> sums_;
  int64_t run_ = 1;
  int64_t position_ = 0;
  size_t channel_ = 0;
};

/// An element's error, less what the tolerance and the noise bound allow.
double excess(size_t index, double want, double got, const Tolerance& tolerance, const NoiseBound* bound) {
  if (want == got || (!tolerance.same_non_finite && !std::isfinite(want))) return 0;
  const double allowed = tolerance.absolute + (bound ? noise_slack * bound->spread[index] : 0);
  const double apart = distance(want, got);
  return apart <= allowed ? 0 : apart - allowed;
}

Difference compare_floats(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance,
                          const NoiseBound* bound) {
  const Ints& dims = expected.dims();
  Channels second_axis(dims, 1);
  Channels last_axis(dims, dims.size() < 3 ? 0 : dims.size() - 1);
  double signal = 0;
  double noise = 0;
  double plain_noise = 0;
  double largest = 0;
  std::optional<Difference> non_finite;
  for_each_pair(expected, actual, [&](size_t index, double want, double got) {
    const double error = excess(index, want, got, tolerance, bound);
    if (error == infinity && !non_finite) {
      non_finite = {false, infinity, fmt::format("has {:g} where the original has {:g}", got, want), false, true};
    }
    const bool counts = std::abs(want) < filler_size || (want != got && std::isfinite(want));
    const double square = counts ? want * want : 0;
    signal += square;
    noise += error * error;
    if (std::isfinite(want - got)) plain_noise += (want - got) * (want - got);
    if (error > largest) largest = error;
    second_axis.add(square, error * error);
    last_axis.add(square, error * error);
  });
  if (non_finite) return *non_finite;
  // What the absolute allowance covers is reported too, but not against a signal as small as itself.
  const double least = tolerance.absolute > 0 ? tolerance.absolute / tolerance.relative : 0;
  const double scale = std::max(signal, least * least * static_cast<double>(expected.size()));
  const double plain_error = scale > 0 ? std::sqrt(plain_noise / scale) : 0;
  if (largest == 0) return {.error = plain_error};
  if (signal == 0) return {false, 1, fmt::format("is off by up to {:.1e} where the original is zero", largest)};

  Difference worst{.error = std::sqrt(noise / signal)};
  worst.text = fmt::format("is off by {:.1e}", worst.error);
  if (worst.error <= tolerance.relative) {
    second_axis.judge(signal, expected.size(), tolerance, worst);
    last_axis.judge(signal, expected.size(), tolerance, worst);
  }
  const double typical = std::sqrt(signal / static_cast<double>(expected.size()));
  if (worst.error <= tolerance.relative && largest > element_slack * tolerance.relative * typical) {
    for_each_pair(expected, actual, [&](size_t index, double want, double got) {
      const double error = excess(index, want, got, tolerance, bound) / (std::abs(want) + typical) / element_slack;
      if (error > worst.error) worst = {false, error, fmt::format("has {:g} where the original has {:g}", got, want)};
    });
  }
  worst.matches = worst.error <= tolerance.relative;
  worst.error = std::max(worst.error, plain_error);
  return worst;
}

/// The L2 error, if no element is far enough off to fail any test. One quick pass settles most tensors.
std::optional<double> negligible_error(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance) {
  if (expected.dtype() != DType::float32 || tolerance.faint_channels) return std::nullopt;
  const Bytes wanted = expected.bytes();
  const Bytes found = actual.bytes();
  double signal = 0;
  double noise = 0;
  double largest = 0;
  for (size_t at = 0; at < wanted.size; at += sizeof(float)) {
    float want = 0;
    float got = 0;
    std::memcpy(&want, wanted.data + at, sizeof want);
    std::memcpy(&got, found.data + at, sizeof got);
    const double square = double{want} * want;
    const double error = (double{want} - got) * (double{want} - got);
    signal += square < filler_size * filler_size ? square : 0;
    noise += error;
    largest = error > largest ? error : largest;
  }
  const double allowed = tolerance.relative * channel_slack * cancelled_share;
  const bool negligible =
      std::isfinite(noise) && largest * static_cast<double>(expected.size()) < allowed * allowed * signal;
  return negligible ? std::optional(std::sqrt(noise / signal)) : std::nullopt;
}

/// Through bytes, because a double cannot tell large integers apart.
std::vector<bool> unequal_elements(const Tensor& a, const Tensor& b) {
  std::vector<bool> unequal(static_cast<size_t>(a.size()));
  if (a.dtype() == DType::string) {
    for (size_t i = 0; i < unequal.size(); ++i) unequal[i] = a.strings()[i] != b.strings()[i];
    return unequal;
  }
  const auto bits = static_cast<size_t>(bit_width(a.dtype()));
  const Bytes a_bytes = a.bytes();
  const Bytes b_bytes = b.bytes();
  for (size_t byte = 0; byte < a_bytes.size; ++byte) {
    if (a_bytes.data[byte] != b_bytes.data[byte]) unequal[byte * 8 / bits] = true;
  }
  return unequal;
}

Difference compare_exactly(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance,
                           const NoiseBound* bound) {
  const std::vector<bool> unequal = unequal_elements(expected, actual);
  size_t count = 0;
  for (size_t i = 0; i < unequal.size(); ++i) count += unequal[i] && !(bound && bound->spread[i] > 0) ? 1 : 0;
  const double share = static_cast<double>(count) / static_cast<double>(unequal.size());
  return {share <= tolerance.flips, share,
          fmt::format("differs in {} of {}", count, count_of(unequal.size(), "element"))};
}

Difference compare_elements(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance,
                            const NoiseBound* bound) {
  return (is_float(expected.dtype()) ? compare_floats : compare_exactly)(expected, actual, tolerance, bound);
}

/// Which elements flip at a threshold is a matter of chance, so a few perturbed runs miss some.
/// What is left must be rarer and smaller than what they found.
bool is_more_of_the_same(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance,
                         const NoiseBound& bound) {
  struct Tally {
    size_t count = 0;
    double squares = 0;
  };
  Tally moved;
  Tally left;
  for_each_pair(expected, actual, [&](size_t index, double want, double got) {
    const double negligible = std::isfinite(want) ? tolerance.relative * std::abs(want) : 0;
    const double spread = bound.spread[index];
    const double error = excess(index, want, got, tolerance, &bound);
    if (spread > negligible && spread < infinity) moved = {moved.count + 1, moved.squares + (spread * spread)};
    if (error > negligible) left = {left.count + 1, left.squares + (error * error)};
  });
  return left.count > 0 && 2 * left.count <= moved.count && left.squares <= moved.squares;
}

}  // namespace

Deviation deviation(const Tensor& expected, const Tensor& actual) {
  constexpr double tiny = 1e-60;
  // Fewer elements than this may all be near zero by chance.
  constexpr int64_t shortest_channel = 8;
  // A channel with less of the whole's norm than this is float32's rounding noise.
  constexpr double faintest_channel = 1e-7;
  if (expected.size() == 0) return {};
  const Ints& dims = expected.dims();
  std::array axes{Channels(dims, 1), Channels(dims, dims.size() < 3 ? 1 : dims.size() - 1)};
  double signal = 0;
  double noise = 0;
  for_each_pair(expected, actual, [&](size_t, double want, double got) {
    const double square = std::isfinite(want) ? want * want : 0;
    const double error = distance(want, got);
    signal += square;
    noise += error * error;
    for (Channels& channels : axes) channels.add(square, error * error);
  });
  const double whole = std::sqrt(noise / std::max(signal, tiny));
  const double least_signal = std::max(signal * faintest_channel * faintest_channel, tiny);
  double worst = whole;
  for (const Channels& channels : axes) {
    if (channels.length(expected.size()) >= shortest_channel)
      worst = std::max(worst, channels.worst_channel(least_signal).first);
  }
  return {whole, worst};
}

bool same_elements(const Tensor& a, const Tensor& b) {
  if (a.key() == b.key()) return true;
  if (a.dtype() != b.dtype() || a.dims() != b.dims()) return false;
  if (a.dtype() == DType::string) return a.strings() == b.strings();
  constexpr size_t piece = size_t{1} << 20U;
  const PieceReader left = a.reader();
  const PieceReader right = b.reader();
  for (size_t start = 0; start < a.byte_size(); start += piece) {
    const size_t length = std::min(piece, a.byte_size() - start);
    if (std::memcmp(left(start, length), right(start, length), length) != 0) return false;
  }
  return true;
}

void NoiseBound::widen(const Tensor& expected, const Tensor& perturbed) {
  spread.resize(static_cast<size_t>(expected.size()));
  if (!same_type(expected, perturbed)) {
    shape_changes = true;
  } else if (is_arithmetic(expected.dtype())) {
    for_each_pair(expected, perturbed,
                  [&](size_t i, double a, double b) { spread[i] = std::max(spread[i], distance(a, b)); });
  } else {
    const std::vector<bool> unequal = unequal_elements(expected, perturbed);
    for (size_t i = 0; i < unequal.size(); ++i) spread[i] += unequal[i] ? 1 : 0;
  }
}

Difference compare(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance) {
  if (!same_type(expected, actual)) {
    return {false, infinity,
            fmt::format("is {}{} where the original's is {}{}", dtype_name(actual.dtype()), list_text(actual.dims()),
                        dtype_name(expected.dtype()), list_text(expected.dims()))};
  }
  if (same_elements(expected, actual)) return {.same_bits = true};
  if (const auto error = negligible_error(expected, actual, tolerance)) return {.error = *error};
  return compare_elements(expected, actual, tolerance, nullptr);
}

bool within_noise(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance, const NoiseBound& bound) {
  if (!same_type(expected, actual)) {
    return bound.shape_changes && expected.dtype() == actual.dtype() && expected.rank() == actual.rank();
  }
  if (std::ssize(bound.spread) != expected.size()) return false;
  return compare_elements(expected, actual, tolerance, &bound).matches ||
         (is_arithmetic(expected.dtype()) && is_more_of_the_same(expected, actual, tolerance, bound));
}

bool picks_ties(const Tensor& data, int64_t axis, const Tensor& expected, const Tensor& actual,
                const Tolerance& tolerance, const NoiseBound& data_bound) {
  if (!same_type(expected, actual) || data.size() == 0 || expected.size() == 0) return false;
  const auto at = static_cast<size_t>(normal_axis(axis, data.rank()));
  const int64_t length = data.dims()[at];
  const int64_t inner = element_count(std::span(data.dims()).subspan(at + 1));
  const int64_t picks = expected.size() / (data.size() / length);
  const std::vector<double> values = data.doubles();
  const Ints want = expected.ints();
  const Ints got = actual.ints();
  std::vector<bool> picked(values.size());
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] < 0 || got[i] >= length) return false;
    const auto index = static_cast<int64_t>(i);
    const int64_t row = (index / (picks * inner) * length * inner) + (index % inner);
    const auto a = static_cast<size_t>(row + (want[i] * inner));
    const auto b = static_cast<size_t>(row + (got[i] * inner));
    double allowed = is_float(data.dtype()) ? tolerance.absolute + (tolerance.relative * std::abs(values[a])) : 0;
    if (!data_bound.spread.empty()) allowed += noise_slack * (data_bound.spread[a] + data_bound.spread[b]);
    const bool ordered = !std::isnan(values[a]) && !std::isnan(values[b]);
    if (picked[b] || (ordered && distance(values[a], values[b]) > allowed)) return false;
    picked[b] = true;
  }
  return true;
}

bool has_contrast(const Tensor& tensor, const Tolerance& tolerance) {
  if (tensor.dtype() == DType::string) return std::set(tensor.strings().begin(), tensor.strings().end()).size() > 1;
  if (!is_arithmetic(tensor.dtype())) return tensor.size() > 1;
  double low = infinity;
  double high = -infinity;
  for_each_pair(tensor, tensor, [&](size_t, double value, double) {
    if (!std::isfinite(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  });
  return high - low > tolerance.absolute + (tolerance.relative * std::max(std::abs(low), std::abs(high)));
}

bool has_nan(const Tensor& tensor) {
  bool found = false;
  if (is_float(tensor.dtype()))
    for_each_pair(tensor, tensor, [&](size_t, double value, double) { found |= std::isnan(value); });
  return found;
}

}  // namespace onnxfit
