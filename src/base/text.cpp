#include "base/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace onnxfit {
namespace {

/// The length of the printable UTF-8 character that starts `text`, or 0.
size_t printable_length(std::string_view text) {
  // No character has more than four bytes.
  if (utf8::find_invalid(text.substr(0, 4)) == 0) return 0;
  auto end = text.begin();
  const char32_t code = utf8::next(end, text.end());
  const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool reorders_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return is_control || reorders_text ? 0 : end - text.begin();
}

/// Insertions, deletions, substitutions and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> above(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(above.begin(), above.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], before[j - 2] + 1);
    }
    before.swap(above);
    above.swap(row);
  }
  return above[b.size()];
}

}  // namespace

std::string printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) return std::string(text);
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string in_quotes(std::string_view text) { return "'" + printable(text) + "'"; }

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-+=.,/:@%").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);

  if (printable(text) != text) {
    // $'...' is the only quoting that can spell a control character without holding it.
    std::string word = "$'";
    for (const char c : text)
      word += is_plain(c) ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    return word + "'";
  }
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

std::string did_you_mean(std::string_view typed, std::span<const std::string> candidates) {
  constexpr size_t longest_compared = 256;
  const std::string wanted = lower_case(typed.substr(0, longest_compared));
  const size_t tolerated = std::clamp<size_t>(wanted.size() / 3, 1, 6);
  const std::string* best = nullptr;
  size_t best_distance = tolerated + 2;
  for (const std::string& candidate : candidates) {
    const std::string other = lower_case(std::string_view(candidate).substr(0, longest_compared));
    const size_t gap = std::max(other.size(), wanted.size()) - std::min(other.size(), wanted.size());
    size_t distance = gap <= tolerated ? edit_distance(wanted, other) : gap;
    if (distance > tolerated) {
      // An abbreviation, such as LayerNorm, is the next best thing to a typo.
      const bool abbreviates = wanted.size() >= 4 && (other.starts_with(wanted) || other.ends_with(wanted));
      if (!abbreviates) continue;
      distance = tolerated + 1;
    }
    if (distance < best_distance) {
      best = &candidate;
      best_distance = distance;
    }
  }
  return best ? fmt::format("; did you mean {}?", in_quotes(*best)) : "";
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::string quoted_list(std::span<const std::string> names, size_t most) {
  const size_t shown = std::min(names.size(), most);
  std::string result;
  for (size_t i = 0; i < shown; ++i) {
    if (i > 0) result += i + 1 == names.size() ? " and " : ", ";
    result += in_quotes(names[i]);
  }
  if (shown < names.size()) result += fmt::format(" and {} more", names.size() - shown);
  return result;
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string list_text(std::span<const int64_t> values) { return fmt::format("[{}]", fmt::join(values, ",")); }

std::vector<std::string> split_text(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  const auto is_separator = [&](char c) { return std::ranges::find(separators, c) != separators.end(); };
  for (auto end = text.begin(); end != text.end();) {
    const auto start = std::find_if_not(end, text.end(), is_separator);
    end = std::find_if(start, text.end(), is_separator);
    if (start != end) pieces.emplace_back(start, end);
  }
  return pieces;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

}  // namespace onnxfit
