#include "driver/parse_arguments.hpp"

#include <optional>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

constexpr size_t none = std::string_view::npos;

std::string_view trimmed(std::string_view text, std::string_view margin = " \t") {
  const size_t first = text.find_first_not_of(margin);
  return first == none ? "" : text.substr(first, text.find_last_not_of(margin) - first + 1);
}

/// Without one pair of brackets or quotes.
std::string_view unwrapped(std::string_view text, std::string_view pairs) {
  text = trimmed(text);
  for (size_t i = 0; i < pairs.size() && text.size() >= 2; i += 2) {
    if (text.front() == pairs[i] && text.back() == pairs[i + 1]) return trimmed(text.substr(1, text.size() - 2));
  }
  return text;
}

std::optional<int64_t> parse_size(std::string_view text) {
  return text == "?" || text == "None" ? -1 : parse_number<int64_t>(text);
}

std::optional<PinnedNumber> parse_element(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  std::optional<PinnedNumber> number = parse_number<double>(word);
  // A float64 rounds a large integer.
  std::string_view digits = word;
  if (digits.starts_with('-')) digits.remove_prefix(1);
  if (digits.ends_with(".0")) digits.remove_suffix(2);
  const std::optional<uint64_t> magnitude = parse_number<uint64_t>(digits);
  if (number && magnitude) number->bits = number->real < 0 ? -*magnitude : *magnitude;
  return number;
}

/// Numbers between separators or spaces, perhaps in brackets. Nothing if one is missing or unreadable.
template <typename Number>
std::optional<std::vector<Number>> parse_list(std::string_view text, std::string_view separators,
                                              std::optional<Number> (*parse)(std::string_view)) {
  if (trimmed(text).empty()) return std::nullopt;
  std::vector<Number> numbers;
  for (std::string_view rest = unwrapped(text, "[]()"); !rest.empty();) {
    const size_t end = rest.find_first_of(separators);
    const Strings words = split_text(rest.substr(0, end), " ");
    if (words.empty()) return std::nullopt;
    for (const std::string& word : words) {
      const std::optional<Number> number = parse(word);
      if (!number) return std::nullopt;
      numbers.push_back(*number);
    }
    rest = end == none ? "" : rest.substr(end + 1);
  }
  return numbers;
}

std::optional<Ints> parse_sizes(std::string_view text) { return parse_list(text, ",xX", parse_size); }
std::optional<PinnedNumbers> parse_elements(std::string_view text) { return parse_list(text, ",", parse_element); }

template <typename Content>
using Assignments = std::vector<std::pair<std::string, Content>>;

/// `name=content`, perhaps several in a row. A name ends at the first '=' or ':' that readable content
/// follows, so `input:0:1,3` names `input:0`. Empty if the text has no such form.
template <typename Content>
Assignments<Content> parse_assignments(std::string_view text, std::optional<Content> (*parse)(std::string_view)) {
  Assignments<Content> assignments;
  for (size_t mark = text.find_first_of("=:"); mark != none;) {
    const size_t next = text.find_first_of("=:", mark + 1);
    std::string_view content = text.substr(mark + 1, next == none ? none : next - mark - 1);
    if (next != none) {
      // The next name starts after the last comma or space.
      const size_t gap = content.find_last_of(",; ");
      content = content.substr(0, gap == none ? 0 : gap);
    }
    const std::optional<Content> parsed = parse(next == none ? content : trimmed(content, ",; "));
    if (!parsed) {
      mark = next;
      continue;
    }
    assignments.emplace_back(unwrapped(text.substr(0, mark), "''\"\""), *parsed);
    if (next == none) return assignments;
    text = text.substr(mark + content.size() + 2);
    mark = text.find_first_of("=:");
  }
  return {};
}

template <typename Content>
void assign(std::map<std::string, Content>& pins, const Assignments<Content>& assignments, std::string_view flag) {
  for (const auto& [name, content] : assignments) {
    if (pins.emplace(name, content).first->second != content) {
      fail("{} was given twice for {}, with different numbers", flag, name.empty() ? "the input" : in_quotes(name));
    }
  }
}

template <typename Numbers>
std::string numbers_text(const std::string& name, const Numbers& numbers) {
  Strings words;
  for (const auto number : numbers) words.push_back(pinned_text(static_cast<PinnedNumber>(number)));
  const std::string list = join(words, ",");
  if (name.empty()) return "[" + list + "]";
  return name + "=" + (list.empty() ? "[]" : list);
}

}  // namespace

std::string assignment_text(const std::string& name, const Ints& sizes) { return numbers_text(name, sizes); }

std::map<std::string, Ints> parse_shapes(const Strings& words, std::string_view flag) {
  std::map<std::string, Ints> shapes;
  for (const std::string& typed : words) {
    const std::optional<Ints> bare = parse_sizes(typed);
    const auto assignments = bare ? Assignments<Ints>{{"", *bare}} : parse_assignments(typed, parse_sizes);
    if (assignments.empty()) fail("{} needs whole numbers, as in x=1,3,640,640, but got {}", flag, in_quotes(typed));
    assign(shapes, assignments, flag);
  }
  return shapes;
}

Pins parse_pins(const Strings& shapes, const Strings& dims, const Strings& values) {
  Pins pins{.shapes = parse_shapes(shapes, "--shape")};
  for (const std::string& typed : dims) {
    const auto assignments = parse_assignments(typed, parse_number<int64_t>);
    if (assignments.empty()) fail("--dim needs a name and a whole number, as in batch=1, but got {}", in_quotes(typed));
    assign(pins.dims, assignments, "--dim");
  }
  for (const std::string& typed : values) {
    const auto assignments = parse_assignments(typed, parse_elements);
    if (assignments.empty()) fail("--value needs a name and numbers, as in sr=16000, but got {}", in_quotes(typed));
    assign(pins.values, assignments, "--value");
  }
  return pins;
}

Strings pin_words(const Pins& pins) {
  Strings words;
  for (const auto& [name, sizes] : pins.shapes) words.insert(words.end(), {"--shape", assignment_text(name, sizes)});
  for (const auto& [name, size] : pins.dims) words.insert(words.end(), {"--dim", assignment_text(name, Ints{size})});
  for (const auto& [name, numbers] : pins.values) words.insert(words.end(), {"--value", numbers_text(name, numbers)});
  return words;
}

NamedFile parse_named_file(const std::string& typed) {
  if (path_exists(typed)) return {"", typed};
  // Both the name and the path may hold either mark.
  for (size_t mark = typed.find_first_of("=:"); mark != none; mark = typed.find_first_of("=:", mark + 1)) {
    if (path_exists(typed.substr(mark + 1))) return {typed.substr(0, mark), typed.substr(mark + 1)};
  }
  const size_t mark = typed.find('=');
  return mark == none ? NamedFile{"", typed} : NamedFile{typed.substr(0, mark), typed.substr(mark + 1)};
}

std::string file_stem(std::string_view path) {
  const std::string_view name = path.substr(path.find_last_of(path_separators) + 1);
  return std::string(name.substr(0, name.rfind('.')));
}

}  // namespace onnxfit
