#include "target/precision.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit {

int activation_bits(std::optional<Precision> precision) {
  return precision == Precision::int8 ? 8 : precision == Precision::int16 ? 16 : 0;
}

std::string_view precision_name(Precision precision) {
  constexpr std::string_view names[] = {"float32", "float16", "int8", "int16"};
  return names[static_cast<size_t>(precision)];
}

std::optional<Precision> parse_precision(std::string_view name) {
  if (name.empty()) return std::nullopt;
  for (const Precision precision : {Precision::float32, Precision::float16, Precision::int8, Precision::int16}) {
    if (name == precision_name(precision)) return precision;
  }
  fail("the precision must be float32, float16, int8 or int16, but is {}", in_quotes(name));
}

}  // namespace onnxfit
