#include "ops/size_expression.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/numbers.hpp"

namespace onnxfit {
namespace {

/// Also bounds the recursion.
constexpr size_t longest_expression = 400;

/// Recursive descent over Python's and SymPy's notation. What has no value is NaN.
class Evaluation {
 public:
  Evaluation(std::string_view text, const std::map<std::string, int64_t>& sizes) : rest_(text), sizes_(&sizes) {}

  double whole() {
    const double value = sum();
    return take("") && rest_.empty() ? value : NAN;
  }

 private:
  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  double sum() {
    for (double value = product();;) {
      if (take("+")) {
        value += product();
      } else if (take("-")) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  double product() {
    for (double value = factor();;) {
      if (take("*")) {
        value *= factor();
      } else if (take("//")) {
        value = std::floor(value / factor());
      } else if (take("/")) {
        value /= factor();
      } else {
        return value;
      }
    }
  }

  double factor() {
    if (take("-")) return -factor();
    const auto is_letter = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
    };
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
    rest_.remove_prefix(word.size());
    if (take("(")) return call(word);
    const auto found = sizes_->find(word);
    const std::optional<int64_t> number = found == sizes_->end() ? parse_number<int64_t>(word) : found->second;
    return number ? static_cast<double>(*number) : NAN;
  }

  double call(std::string_view function) {
    const double a = sum();
    const bool is_binary = take(",");
    const double b = is_binary ? sum() : 0;
    if (!take(")") || std::isnan(a + b)) return NAN;
    if (is_binary && (function == "Max" || function == "max")) return std::max(a, b);
    if (is_binary && (function == "Min" || function == "min")) return std::min(a, b);
    if (is_binary) return NAN;
    if (function == "floor") return std::floor(a);
    if (function == "ceiling" || function == "ceil") return std::ceil(a);
    return function.empty() ? a : NAN;
  }

  std::string_view rest_;
  const std::map<std::string, int64_t>* sizes_;
};

}  // namespace

std::optional<int64_t> evaluate_size(std::string_view name, const std::map<std::string, int64_t>& sizes) {
  if (const auto found = sizes.find(std::string(name)); found != sizes.end()) return found->second;
  // Some exporters name a dynamic size by a number, such as that of its axis.
  const bool has_symbol = std::ranges::any_of(name, [](unsigned char letter) { return std::isalpha(letter) != 0; });
  const double size = has_symbol && name.size() <= longest_expression ? Evaluation(name, sizes).whole() : NAN;
  return size >= 0 && size < 0x1p53 && size == std::floor(size) ? std::optional(static_cast<int64_t>(size))
                                                                : std::nullopt;
}

}  // namespace onnxfit
