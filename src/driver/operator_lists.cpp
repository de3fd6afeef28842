#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/parse_arguments.hpp"
#include "io/files.hpp"
#include "ir/schema.hpp"

namespace onnxfit {
namespace {

constexpr size_t longest_list = size_t{1} << 20U;
constexpr std::string_view separators = " \t\r\n,;|[]\"'`";

/// Reads pipes too, as in --deny <(grep ...).
std::string read_list(const std::string& path) {
  std::string text = read_text(path, longest_list + 1, "the operator list");
  if (text.size() > longest_list) fail("{} is too long for a list of operators", in_quotes(path));
  return text;
}

/// Operator names are ASCII, so UTF-16 needs only its zero bytes dropped.
std::string plain_text(std::string text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text.erase(0, 2);
  std::erase(text, '\0');
  // A byte order mark, a no-break space, a zero-width space and curly quotes.
  for (const std::string_view mark :
       {"\xEF\xBB\xBF", "\xC2\xA0", "\xE2\x80\x8B", "\xE2\x80\x98", "\xE2\x80\x99", "\xE2\x80\x9C", "\xE2\x80\x9D"}) {
    for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at)) {
      text.replace(at, mark.size(), mark.size(), ' ');
    }
  }
  return text;
}

void add_line(Strings& ops, std::string_view line) {
  line = line.substr(0, std::min(line.find('#'), line.find("//")));
  // ONNX Runtime writes "domain;opset;Op,Op".
  const Strings fields = split_text(line, ";");
  const bool qualified = fields.size() == 3 && fields[1].find_first_not_of("0123456789, ") == std::string::npos;
  for (const std::string& word : split_text(qualified ? fields[2] : line, separators)) {
    const bool bullet = word == "-" || word == "*";
    if (!bullet) ops.push_back(qualified && fields[0] != "ai.onnx" ? OpId::intern(fields[0], word).name() : word);
  }
}

bool names_a_file(const std::string& word) {
  if (word.find('/') != std::string::npos) return true;
  for (const char* ending : {".txt", ".csv", ".json", ".config", ".lst", ".list"}) {
    if (lower_case(word).ends_with(ending)) return true;
  }
  return !newest_schema(OpId::intern(word)) && path_exists(word) && !is_folder(word);
}

}  // namespace

std::optional<std::string> operator_list_path(const std::string& word) {
  if (word.starts_with('@')) return path_exists(word) ? word : word.substr(1);
  return names_a_file(word) ? std::optional(word) : std::nullopt;
}

Strings parse_operators(const Strings& words) {
  Strings ops;
  for (const std::string& word : words) {
    if (const std::optional<std::string> path = operator_list_path(word)) {
      const size_t before = ops.size();
      for (const std::string& line : split_text(plain_text(read_list(*path)), "\r\n")) {
        if (!line.starts_with("```")) add_line(ops, line);
      }
      if (ops.size() == before) fail("the list {} names no operator", in_quotes(*path));
    } else {
      add_line(ops, word);
    }
  }
  return ops;
}

}  // namespace onnxfit
