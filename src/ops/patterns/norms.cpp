#include "ops/geometry.hpp"
#include "ops/patterns/matcher.hpp"
#include "ops/patterns/patterns.hpp"

namespace onnxfit {
namespace {

const Capture x, d, squared, mean, variance, normal, scale, bias;
const Number epsilon;

Ints axes_of(const Match& m) { return *reduced_axes(m.node(variance)); }

bool is_over_last_axes(const Match& m) {
  const std::optional<int64_t> rank = m[d]->rank();
  return rank && rank == m[normal]->rank() && axes_of(m) == iota(axes_of(m).front(), *rank);
}

/// Some exporters subtract the mean twice, once for each reader.
bool squares_its_dividend(const Match& m) {
  return m[d] == m[squared] ||
         (m[d]->produced_by("Sub") && m[squared]->produced_by("Sub") && m.node(d).inputs() == m.node(squared).inputs());
}

/// Whether the parameters have exactly the shape of the normalised axes.
bool fits_parameters(const Match& m) {
  const Shape& shape = *m[d]->type.shape;
  const Shape normalized(shape.begin() + axes_of(m).front(), shape.end());
  return (!m[scale] || m[scale]->type.shape == normalized) && (!m[bias] || m[bias]->type.shape == normalized);
}

Matcher scaled_norm(const Matcher& dividend) {
  const Matcher deviation = unary("Sqrt", variance(reduce("ReduceMean", square(squared))) + epsilon);
  const Matcher plain = normal(quotient(d(dividend), deviation)).when(squares_its_dividend).when(is_over_last_axes);
  return (plain * scale) | plain;
}

std::optional<Norm> read(const Match& m) {
  if (!m) return std::nullopt;
  return Norm{m[x], axes_of(m), m[epsilon], m[scale], m[bias]};
}

}  // namespace

std::optional<Norm> as_layer_norm(Value* value) {
  static const Matcher scaled = scaled_norm(x - mean(reduce("ReduceMean", x))).when([](const Match& m) {
    return reduced_axes(m.node(mean)) == axes_of(m);
  });
  static const Matcher pattern = ((scaled + bias) | scaled).when(fits_parameters);
  return read(pattern.match(value));
}

std::optional<Norm> as_rms_norm(Value* value) {
  static const Matcher pattern = scaled_norm(x).when(fits_parameters);
  return read(pattern.match(value));
}

}  // namespace onnxfit
