#include <algorithm>
#include <map>

#include "base/embedded.hpp"
#include "base/text.hpp"
#include "confirm/test_case.hpp"
#include "ir/schema.hpp"

namespace onnxfit::confirm {
namespace {

using Catalogue = std::map<OpId, std::vector<OpTemplate>>;

std::optional<std::string> between(const std::string& text, char open, char close) {
  const size_t begin = text.find(open);
  if (begin == std::string::npos) return std::nullopt;
  return text.substr(begin + 1, text.find(close) - begin - 1);
}

OpTemplate::Operand parse_operand(const std::string& word) {
  if (word == "-") return {.omitted = true};
  if (word.find('(') != std::string::npos) return {.opaque = word};
  OpTemplate::Operand operand{.constant = word.starts_with('=')};
  if (const auto values = between(word, '{', '}')) {
    operand.constant = !word.starts_with('?');
    if (values->find('.') == std::string::npos) operand.dtype = DType::int64;
    operand.values.emplace();
    for (const std::string& value : split_text(*values, ",")) operand.values->push_back(std::stod(value));
    operand.dims = {std::ssize(*operand.values)};
  }
  if (const auto dims = between(word, '[', ']'); dims && *dims != "*") {
    operand.dims.emplace();
    for (const std::string& size : split_text(*dims, ",")) operand.dims->push_back(std::stoll(size));
  }
  const size_t begin = word.find_first_not_of("=?");
  const std::string type = word.substr(begin, word.find_first_of("[{") - begin);
  if (!type.empty()) operand.dtype = parse_dtype(type).value();
  return operand;
}

OpTemplate parse_template(std::string line) {
  OpTemplate op_template;
  if (const size_t arrow = line.rfind(" -> "); arrow != std::string::npos) {
    op_template.outputs = std::stoi(line.substr(arrow + 4));
    line.resize(arrow);
  }
  const size_t attributes = std::min(line.find('<'), line.size());
  op_template.attributes = line.substr(attributes);
  for (const std::string& word : split_text(line.substr(0, attributes), " ")) {
    op_template.operands.push_back(parse_operand(word));
  }
  return op_template;
}

/// Each required input has any shape, and the most usual type that it allows.
OpTemplate plain_template(const Schema& schema) {
  OpTemplate op_template;
  for (const Schema::Parameter& input : schema.inputs) {
    if (input.arity == Schema::Parameter::Arity::optional) break;
    const auto usual = {DType::float32, DType::int32, DType::boolean, DType::string};
    const auto* type = std::ranges::find_if(usual, [&](DType each) { return input.allows(each); });
    op_template.operands.push_back({.dtype = type == usual.end() ? DType::float32 : *type});
  }
  return op_template;
}

Catalogue read_catalogue() {
  Catalogue catalogue;
  Strings ops;
  for (const std::string& line : split_text(embedded_text("src/confirm/assets/op_templates.txt"), "\n")) {
    if (line.starts_with('#')) continue;
    if (!line.starts_with(' ')) {
      ops = split_text(line, " ");
      continue;
    }
    for (const std::string& op : ops) catalogue[OpId::intern(op)].push_back(parse_template(line));
  }
  for (const std::string_view name : standard_op_names) {
    const OpId op = OpId::intern(name);
    if (!catalogue.contains(op)) catalogue[op] = {plain_template(*newest_schema(op))};
  }
  return catalogue;
}

}  // namespace

const std::vector<OpTemplate>& templates_of(OpId op) {
  static const Catalogue catalogue = read_catalogue();
  static const std::vector<OpTemplate> none;
  const auto found = catalogue.find(op);
  return found == catalogue.end() ? none : found->second;
}

}  // namespace onnxfit::confirm
