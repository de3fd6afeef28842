#include "confirm/command.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit::confirm {
namespace {

constexpr std::string_view blanks = " \t\r\n";

bool is_among(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }

/// Splits at blanks, with a POSIX shell's quotes and backslashes. Nothing is expanded.
/// Throws `Error` for a quote that is never closed.
Strings split_words(std::string_view line) {
  Strings words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    const char letter = line[i];
    const bool escapes =
        letter == '\\' && i + 1 < line.size() && quote != '\'' && (quote == 0 || is_among(line[i + 1], "\"\\$`\n"));
    if (escapes && line[i + 1] == '\n') {
      ++i;
      continue;
    }
    if (quote == 0 && is_among(letter, blanks)) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (escapes) {
      words.back() += line[++i];
    } else if (quote == 0 ? is_among(letter, "'\"") : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) fail("the command has a {} that is never closed: {}", quote, printable(line));
  return words;
}

}  // namespace

Command::Command(std::string_view line) : words_(split_words(line)) {
  if (line.find('\0') != std::string_view::npos) fail("the command holds a null character");
  if (words_.empty()) fail("the command is empty; give one such as 'my-compiler {{}}'");
  if (!mentions("{}")) {
    fail("the command needs {{}} where the model's file goes, as in {}; `fit` also takes --confirm vendor",
         in_quotes(std::string(line) + " {}"));
  }
  if (gives_outputs() && !takes_inputs()) fail("a command with {{outputs}} needs {{inputs}} as well");
}

bool Command::mentions(std::string_view placeholder) const {
  return std::any_of(words_.begin() + 1, words_.end(),
                     [&](const std::string& word) { return word.find(placeholder) != std::string::npos; });
}

Strings Command::words_for(const Files& files) const {
  // A script, as after -c, may have braces of its own.
  const auto is_script = [](const std::string& word) { return word.find_first_of(" \t\n(;") != std::string::npos; };
  const bool spare_scripts = std::ranges::any_of(
      words_, [&](const std::string& word) { return !is_script(word) && word.find("{}") != std::string::npos; });
  const std::pair<std::string_view, std::string_view> meanings[] = {
      {"{}", files.model}, {"{inputs}", files.inputs}, {"{outputs}", files.outputs}};

  Strings words = words_;
  for (std::string& word : std::span(words).subspan(1)) {
    if (spare_scripts && is_script(word)) continue;
    for (size_t at = word.find('{'); at != std::string::npos; at = word.find('{', at + 1)) {
      for (const auto& [placeholder, path] : meanings) {
        if (word.compare(at, placeholder.size(), placeholder) != 0) continue;
        word.replace(at, placeholder.size(), path);
        at += path.size() - 1;
        break;
      }
    }
  }
  return words;
}

}  // namespace onnxfit::confirm
