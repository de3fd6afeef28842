#include "quant/input_datatype.hpp"

#include <charconv>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

std::optional<Range> range_of_datatype(std::string_view name) {
  if (name == "BINARY") return Range{0, 1, true};
  if (name == "BIPOLAR" || name == "TERNARY") return Range{-1, 1, true};
  const bool is_signed = name.starts_with("INT");
  if (!is_signed && !name.starts_with("UINT")) return std::nullopt;
  const std::string digits(name.substr(is_signed ? 3 : 4));
  int bits = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), bits);
  if (bits < 1) return std::nullopt;
  const double count = std::exp2(bits);
  return is_signed ? Range{-count / 2, (count / 2) - 1, true} : Range{0, count - 1, true};
}

}  // namespace

std::optional<InputDatatype> input_datatype(const Value& input) {
  for (const auto& [key, text] : input.annotations) {
    const std::optional<Range> range = key == "finn_datatype" ? range_of_datatype(text) : std::nullopt;
    if (range && range->within(-0x1p24, 0x1p24)) return InputDatatype{text, *range};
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

}  // namespace onnxfit
