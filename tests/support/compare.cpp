#include "support/compare.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "base/text.hpp"

namespace onnxfit::test {

NamedTensors seeded_inputs(const Model& model, double scale, int64_t dynamic_size, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  std::map<std::string, int64_t> sizes;
  NamedTensors inputs;
  for (const Value* input : model.graph->inputs()) {
    Ints dims;
    for (const Dim& size : input->type.shape.value_or(Shape())) {
      dims.push_back(size.is_static() ? size.value()
                                      : sizes.emplace(size.key(), dynamic_size + sizes.size()).first->second);
    }
    std::vector<double> values(element_count(dims));
    for (size_t i = 0; i < values.size(); ++i) {
      if (is_float(input->dtype())) {
        values[i] = (i % 5 == 4 ? std::round(normal(random) * 4) / 2 : normal(random)) * scale;
      } else if (input->name.starts_with('n')) {
        values[i] = static_cast<double>(random() % 100) - (is_unsigned(input->dtype()) ? 0 : 50);
      } else {
        values[i] = static_cast<double>(random() % 2);
      }
    }
    inputs.emplace(input->name, Tensor::from_doubles(input->dtype(), dims, values));
  }
  return inputs;
}

testing::AssertionResult agree(const NamedTensors& expected, const NamedTensors& actual, Tolerance tolerance) {
  for (const auto& [name, want] : expected) {
    const Tensor& got = actual.at(name);
    if (got.dtype() != want.dtype() || got.dims() != want.dims()) {
      return testing::AssertionFailure() << name << " is " << dtype_name(got.dtype()) << list_text(got.dims())
                                         << ", not " << dtype_name(want.dtype()) << list_text(want.dims());
    }
    if (want.dtype() == DType::string) {
      if (got.strings() != want.strings()) return testing::AssertionFailure() << name << " differs";
      continue;
    }
    const std::vector<double> a = want.doubles();
    const std::vector<double> b = got.doubles();
    // Below the smallest normal number, a rounding error no longer shrinks with the value.
    double peak = want.dtype() == DType::float16 ? 0x1p-14 : 0x1p-126;
    for (const double value : a) peak = std::isfinite(value) ? std::max(peak, std::abs(value)) : peak;
    const double allowed = is_float(want.dtype()) ? (tolerance.relative * peak) + tolerance.absolute : 0;
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i])) || std::abs(a[i] - b[i]) <= allowed) continue;
      return testing::AssertionFailure() << name << "[" << i << "] is " << b[i] << ", not " << a[i] << " (peak " << peak
                                         << ")";
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace onnxfit::test
