#include "backends/finn/hint.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "base/text.hpp"

namespace onnxfit::finn {
namespace {

constexpr std::string_view tensor_key = "onnxfit_original";
constexpr std::string_view numbers_key = "onnxfit_codes";

}  // namespace

void Hint::annotate(Value& value) const {
  value.annotations.emplace_back(tensor_key, tensor);
  value.annotations.emplace_back(numbers_key, fmt::format("{} {} {} {} {}", stride, samples, gain, offset, error));
}

std::optional<Hint> Hint::of(const Value& value) {
  Hint hint;
  std::vector<std::string> words;
  for (const auto& [key, text] : value.annotations) {
    if (key == tensor_key) hint.tensor = text;
    if (key == numbers_key) words = split_text(text, " ");
  }
  if (hint.tensor.empty() || words.size() != 5) return std::nullopt;
  const auto read = [&](size_t index, auto& number) {
    const std::string& word = words[index];
    return std::from_chars(word.data(), word.data() + word.size(), number).ec == std::errc{} && std::isfinite(number);
  };
  const bool is_sound = read(0, hint.stride) && read(1, hint.samples) && read(2, hint.gain) && read(3, hint.offset) &&
                        read(4, hint.error) && hint.stride > 0 && hint.samples > 0 && hint.error >= 0;
  return is_sound ? std::optional(hint) : std::nullopt;
}

}  // namespace onnxfit::finn
