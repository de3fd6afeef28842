#include "target/device_runtime.hpp"

#include <algorithm>
#include <cctype>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit {

std::string plain_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  if (!std::ranges::all_of(text, is_plain) || text.starts_with('-')) {
    fail("{} is not a plain word of letters, digits, '_' and '-'; give a path with --provider-option", in_quotes(text));
  }
  return text;
}

}  // namespace onnxfit
