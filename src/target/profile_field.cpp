#include "target/profile_field.hpp"

#include <algorithm>
#include <cmath>

// See `check_depth`.
#define TOML_MAX_NESTED_VALUES 12
#include <toml++/toml.h>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "target/names.hpp"

namespace onnxfit {
namespace {

const toml::node& toml_of(const void* node) { return *static_cast<const toml::node*>(node); }

/// toml++ recurses once for each part of a dotted key, and bounds only the nesting of brackets.
void check_depth(const ProfileSource& source) {
  constexpr int most_dots = 2048;
  int line = 1;
  int dots = 0;
  for (const char character : source.text) {
    if (character == '\n') {
      ++line;
      dots = 0;
    } else if (character == '.' && ++dots > most_dots) {
      fail("{}:{}: a line may hold {} dots at most", printable(source.path), line, most_dots);
    }
  }
}

std::shared_ptr<const toml::node> parse(const ProfileSource& source) {
  check_depth(source);
  try {
    return std::make_shared<const toml::table>(toml::parse(source.text));
  } catch (const toml::parse_error& error) {
    fail("{}:{}: not valid TOML: {}", printable(source.path), error.source().begin.line,
         printable(error.description()));
  }
}

}  // namespace

Field::Field(const ProfileSource& source) : source_(&source), document_(parse(source)), node_(document_.get()) {}

Field::Field(const Field& parent, const void* node, std::string_view key)
    : source_(parent.source_), node_(node), key_(key) {}

Field::Kind Field::kind() const {
  const toml::node& node = toml_of(node_);
  if (node.is_boolean()) return Kind::boolean;
  if (node.is_number()) return Kind::number;
  if (node.is_string()) return Kind::text;
  return node.is_array() ? Kind::list : Kind::other;
}

std::string Field::place() const {
  return fmt::format("{}:{}", printable(source_->path), toml_of(node_).source().begin.line);
}

void Field::refuse(std::string_view problem) const { fail("{}: {}", place(), problem); }

void Field::must_be(std::string_view what) const { refuse(fmt::format("{} must be {}", in_quotes(key_), what)); }

bool Field::boolean() const {
  if (!toml_of(node_).is_boolean()) must_be("true or false");
  return toml_of(node_).as_boolean()->get();
}

int64_t Field::integer(int64_t least, int64_t most) const {
  const int64_t value = toml_of(node_).is_integer() ? toml_of(node_).as_integer()->get() : least - 1;
  if (value < least || value > most) must_be(fmt::format("a whole number from {} to {}", least, most));
  return value;
}

double Field::number() const {
  if (!toml_of(node_).is_number()) must_be("a number");
  return toml_of(node_).is_integer() ? static_cast<double>(toml_of(node_).as_integer()->get())
                                     : toml_of(node_).as_floating_point()->get();
}

double Field::positive() const {
  if (!std::isfinite(number()) || number() <= 0) must_be("a positive number");
  return number();
}

const std::string& Field::raw_text() const {
  if (!toml_of(node_).is_string()) must_be("a string in quotes");
  return toml_of(node_).as_string()->get();
}

std::string Field::text() const { return printable(raw_text()); }

size_t Field::choice(const Strings& options) const {
  const auto option = std::ranges::find(options, raw_text());
  if (option == options.end()) must_be("one of " + quoted_list(options, options.size()) + ", not " + in_quotes(text()));
  return option - options.begin();
}

std::vector<Field> Field::items() const {
  if (!toml_of(node_).is_array()) must_be("a list in [ ]");
  std::vector<Field> result;
  for (const toml::node& item : *toml_of(node_).as_array()) result.push_back({*this, &item, key_});
  return result;
}

std::vector<Field> Field::entries() const {
  if (!toml_of(node_).is_table()) must_be("a table");
  std::vector<Field> result;
  for (const auto& [key, value] : *toml_of(node_).as_table()) result.push_back({*this, &value, key.str()});
  std::ranges::stable_sort(result, {}, [](const Field& field) { return toml_of(field.node_).source().begin.line; });
  return result;
}

std::optional<Field> Field::find(std::string_view key) const {
  if (!toml_of(node_).is_table()) must_be("a table");
  const toml::node* value = toml_of(node_).as_table()->get(key);
  return value ? std::optional(Field(*this, value, key)) : std::nullopt;
}

Field Field::get(std::string_view key) const {
  const std::optional<Field> value = find(key);
  if (!value) refuse(fmt::format("{} lacks {}", in_quotes(key_), in_quotes(key)));
  return *value;
}

void Field::allow_keys(std::string_view spaced) const {
  const Strings keys = split_text(spaced, " ");
  for (const Field& entry : entries()) {
    if (std::ranges::find(keys, entry.key()) != keys.end()) continue;
    const std::string hint = did_you_mean(entry.key(), keys);
    entry.refuse(fmt::format("unknown key {}{}{}", in_quotes(entry.key()), key_.empty() ? "" : " in " + in_quotes(key_),
                             hint.empty() ? "; its keys are " + join(keys, ", ") : hint));
  }
}

Strings Field::texts() const {
  Strings result;
  for (const Field& item : items()) result.push_back(item.text());
  return result;
}

Strings Field::ops() const {
  Strings result;
  for (const Field& item : items()) {
    const std::string& name = item.raw_text();
    result.push_back(item.located([&] { return resolve_op(name); }));
  }
  return result;
}

std::vector<DType> Field::dtypes() const {
  std::vector<DType> result;
  for (const Field& item : items()) {
    const std::string& name = item.raw_text();
    result.push_back(item.located([&] { return resolve_dtype(name); }));
  }
  if (result.empty()) must_be("a list of one type or more");
  return result;
}

}  // namespace onnxfit
