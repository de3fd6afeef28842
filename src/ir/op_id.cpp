#include "ir/op_id.hpp"

#include <deque>
#include <mutex>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

struct CustomNames {
  std::mutex mutex;
  std::deque<std::string> names;
  std::unordered_map<std::string_view, size_t> positions;
};

CustomNames& custom_names() {
  static CustomNames table;
  return table;
}

}  // namespace

OpId OpId::intern(std::string_view name) {
  if (name.empty()) return {};
  if (const std::optional<OpId> op = known(name)) return *op;
  CustomNames& custom = custom_names();
  const std::scoped_lock lock(custom.mutex);
  if (!custom.positions.contains(name)) {
    const size_t position = custom.names.size();
    custom.positions.emplace(custom.names.emplace_back(name), position);
  }
  return at(known_count + custom.positions.at(name));
}

OpId OpId::intern(std::string_view domain, std::string_view type) {
  if (domain == "ai.onnx") domain = {};
  if (domain.find(':') != std::string_view::npos) fail("the operator domain {} holds a colon", in_quotes(domain));
  if (domain.empty() && type.find(':') == std::string_view::npos) return intern(type);
  return intern(fmt::format("{}:{}", domain, type));
}

const std::string& OpId::name() const {
  static const std::vector<std::string> known_names = [] {
    std::vector<std::string> names(1);
    names.insert(names.end(), standard_op_names.begin(), standard_op_names.end());
    names.insert(names.end(), other_op_names.begin(), other_op_names.end());
    return names;
  }();
  if (index_ < known_count) return known_names[index_];
  CustomNames& custom = custom_names();
  const std::scoped_lock lock(custom.mutex);
  return custom.names[index_ - known_count];
}

std::string_view OpId::domain() const {
  const std::string_view text = name();
  const size_t colon = text.find(':');
  return colon == std::string_view::npos ? std::string_view() : text.substr(0, colon);
}

std::string_view OpId::type() const { return std::string_view(name()).substr(name().find(':') + 1); }

std::vector<OpId> OpSet::ops() const {
  std::vector<OpId> members;
  for (const std::string& name : split_text(is_all() ? "" : text_, " ")) members.push_back(OpId::intern(name));
  return members;
}

}  // namespace onnxfit
