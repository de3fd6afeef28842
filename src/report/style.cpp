#include "report/style.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace onnxfit {
namespace {

constexpr size_t line_width = 100;

/// Columns on screen: colour codes and UTF-8's continuation bytes take none.
size_t width_of(std::string_view text) {
  size_t width = 0;
  bool in_code = false;
  for (const char c : text) {
    if (c == '\x1b') in_code = true;
    if (!in_code && (static_cast<unsigned char>(c) & 0xC0U) != 0x80U) ++width;
    if (c == 'm') in_code = false;
  }
  return width;
}

std::string row_text(const Strings& row, const std::vector<size_t>& widths, std::string_view alignment) {
  std::string line;
  for (size_t i = 0; i < row.size(); ++i) {
    const std::string padding(widths[i] - width_of(row[i]), ' ');
    line += "  " + (i < alignment.size() && alignment[i] == 'r' ? padding + row[i] : row[i] + padding);
  }
  return line.erase(line.find_last_not_of(' ') + 1);
}

}  // namespace

std::string Style::paint(std::string_view code, std::string_view text) const {
  return colour && !text.empty() ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : std::string(text);
}

std::string table_text(const Strings& header, const std::vector<Strings>& rows, const Style& style,
                       std::string_view alignment) {
  std::vector<size_t> widths;
  const auto measure = [&](const Strings& row) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  };
  measure(header);
  for (const Strings& row : rows) measure(row);

  std::string text = header.empty() ? "" : style.faint(row_text(header, widths, alignment)) + "\n";
  for (const Strings& row : rows) text += row_text(row, widths, alignment) + "\n";
  return text;
}

std::string wrapped(std::string_view prefix, std::string_view text) {
  const size_t indent = width_of(prefix);
  std::string lines(prefix);
  size_t column = indent;
  for (const std::string& word : split_text(text, " ")) {
    if (column > indent) {
      const bool full = column + 1 + width_of(word) > line_width;
      lines += full ? "\n" + std::string(indent, ' ') : " ";
      column = full ? indent : column + 1;
    }
    lines += word;
    column += width_of(word);
  }
  return lines + "\n";
}

std::string share_text(double part, double whole) {
  if (!(whole > 0)) return "-";
  if (part >= whole) return "100%";
  if (part <= 0) return "0%";
  const double percent = 100 * part / whole;
  if (percent < 1) return "<1%";
  return percent > 99 ? fmt::format("{:.1f}%", std::min(percent, 99.9)) : fmt::format("{:.0f}%", percent);
}

std::string amount_text(double amount) {
  if (amount < 1000) return fmt::format("{:.0f}", amount);
  const std::string_view units = "kMGT";
  size_t unit = 0;
  for (; amount >= 1e6 && unit + 1 < units.size(); ++unit) amount /= 1000;
  return fmt::format("{:.1f} {}", amount / 1000, units[unit]);
}

std::string short_list(const Strings& words, size_t most) {
  const size_t shown = std::min(words.size(), most);
  const std::string text = printable(join(std::span(words).first(shown), ", "));
  return shown == words.size() ? text : fmt::format("{} and {} more", text, words.size() - shown);
}

}  // namespace onnxfit
