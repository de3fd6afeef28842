#include "target/precision.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit {

std::string_view precision_name(Precision precision) { return precision == Precision::float16 ? "float16" : "float32"; }

std::optional<Precision> parse_precision(std::string_view name) {
  if (name.empty()) return std::nullopt;
  for (const Precision precision : {Precision::float32, Precision::float16}) {
    if (name == precision_name(precision)) return precision;
  }
  fail("the precision must be float32 or float16, but is {}", in_quotes(name));
}

}  // namespace onnxfit
