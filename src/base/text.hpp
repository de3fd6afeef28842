#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnxfit {

/// Escapes control characters and invalid UTF-8, so that text from a model cannot drive a terminal.
std::string printable(std::string_view text);
/// `printable`, in single quotes.
std::string in_quotes(std::string_view text);
/// One word of a POSIX shell command.
std::string shell_word(std::string_view text);

/// "; did you mean 'Relu'?" for the nearest candidate, or "" when none is near.
std::string did_you_mean(std::string_view typed, std::span<const std::string> candidates);

std::string join(std::span<const std::string> parts, std::string_view separator);
/// "'a', 'b' and 3 more".
std::string quoted_list(std::span<const std::string> names, size_t most = 4);
/// "1 node", "2 nodes".
std::string count_of(size_t count, std::string_view noun);
/// "[1,3,224,224]".
std::string list_text(std::span<const int64_t> values);

/// The non-empty pieces between any of the separators.
std::vector<std::string> split_text(std::string_view text, std::string_view separators);
std::string lower_case(std::string_view text);

}  // namespace onnxfit
