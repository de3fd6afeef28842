#include "backends/mlpack/code.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <vector>

#include "base/text.hpp"

namespace onnxfit::mlpack {

std::string list_code(std::span<const int64_t> values, std::string_view type) {
  return fmt::format("{}{{{}}}", type, fmt::join(values, ", "));
}

std::string dims_code(std::span<const int64_t> dims) { return list_code(dims, "Dims"); }

std::string number_code(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "INFINITY" : "-INFINITY";
  const std::string digits = fmt::format("{}", value);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

std::string numbers_code(std::span<const float> values) {
  std::vector<std::string> numbers;
  for (const float value : values) numbers.push_back(number_code(value));
  return "{" + join(numbers, ", ") + "}";
}

std::string string_code(std::string_view text) {
  // Quotes and backslashes end or join things, and "??/" is a backslash to older compilers.
  constexpr std::string_view special = "\"\\?";
  std::string code = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte > '~' || special.find(c) != std::string_view::npos) {
      code += fmt::format("\\{:03o}", byte);
    } else {
      code += c;
    }
  }
  return code + '"';
}

}  // namespace onnxfit::mlpack
