#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.hpp"

namespace onnxfit {

/// How text is dressed for a terminal. Text from a model goes through `printable` first.
struct Style {
  bool colour = false;
  /// Lists are given in full.
  bool verbose = false;

  [[nodiscard]] std::string bold(std::string_view text) const { return paint("1", text); }
  [[nodiscard]] std::string faint(std::string_view text) const { return paint("2", text); }
  [[nodiscard]] std::string bad(std::string_view text) const { return paint("31", text); }
  [[nodiscard]] std::string good(std::string_view text) const { return paint("32", text); }
  [[nodiscard]] std::string warning(std::string_view text) const { return paint("33", text); }
  [[nodiscard]] std::string paint(std::string_view code, std::string_view text) const;

  /// How many of `count` items to list, when `brief` fill the room.
  [[nodiscard]] size_t shown(size_t count, size_t brief) const { return verbose || count <= brief ? count : brief; }
};

/// Indented columns. `alignment` has an 'l' or an 'r' for each; the default is left.
/// `header` may be empty, and rows may be short.
std::string table_text(const Strings& header, const std::vector<Strings>& rows, const Style& style,
                       std::string_view alignment = {});

/// Breaks a line at spaces, to about the width of a terminal. Later lines are indented as far as the first.
std::string wrapped(std::string_view prefix, std::string_view text);

/// "100%" only for all and "0%" only for none; "-" of nothing.
std::string share_text(double part, double whole);
/// "950", "1.2 M", "4.5 G".
std::string amount_text(double amount);
/// "Conv, Relu and 3 more".
std::string short_list(const Strings& words, size_t most);

}  // namespace onnxfit
