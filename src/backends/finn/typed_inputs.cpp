#include "backends/finn/typed_inputs.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit::finn {

std::optional<InputDatatype> input_datatype(const Value& input) {
  for (const auto& [key, text] : input.annotations) {
    const std::optional<Interval> range = key == "finn_datatype" ? parse_datatype(text) : std::nullopt;
    if (range && range->magnitude() <= 0x1p24) return InputDatatype{text, *range};
  }
  return std::nullopt;
}

void check_typed_inputs(const Graph& graph, const NamedTensors& sample) {
  for (const Value* input : graph.inputs()) {
    const std::optional<InputDatatype> type = input_datatype(*input);
    if (!type || !sample.contains(input->name)) continue;
    for (const double value : sample.at(input->name).doubles()) {
      const bool is_whole = value == std::floor(value) && !(type->is_bipolar() && value == 0);
      if (is_whole && value >= type->range.low && value <= type->range.high) continue;
      fail("the data for {} holds {:g}, but its finn_datatype is {}", in_quotes(input->name), value,
           printable(type->name));
    }
  }
}

void seed_typed_inputs(const Graph& graph, uint64_t seed, NamedTensors& sample) {
  std::mt19937_64 random(seed);
  for (const Value* input : graph.inputs()) {
    const std::optional<InputDatatype> type = input_datatype(*input);
    if (!type || sample.contains(input->name)) continue;
    const double low = std::max(type->range.low, lowest_value(input->dtype()));
    const double high = std::min(type->range.high, highest_value(input->dtype()));
    const uint64_t gap = type->is_bipolar() ? 2 : 1;
    const uint64_t count = (static_cast<uint64_t>(std::max(0.0, high - low)) / gap) + 1;
    Numbers values(element_count(*input->dims()));
    for (double& value : values) value = low + static_cast<double>(random() % count * gap);
    sample.emplace(input->name, Tensor::from_doubles(input->dtype(), *input->dims(), values));
  }
}

}  // namespace onnxfit::finn
