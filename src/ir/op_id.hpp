#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/op_names.hpp"

namespace onnxfit {

/// An interned operator name: "Conv" in the default domain, else "com.microsoft:FusedConv".
/// A literal is looked up at compile time, so a misspelt one does not compile.
class OpId {
 public:
  /// The names of ir/op_names.hpp have the indices from 1 to below this, and a model's custom operators the rest.
  static constexpr uint32_t known_count = 1 + standard_op_names.size() + other_op_names.size();

  /// No operator, with an empty name.
  constexpr OpId() = default;
  consteval OpId(const char* literal) : OpId(known(literal).value()) {}  // NOLINT(google-explicit-constructor)
  /// For a name that comes from a file or a user.
  static OpId intern(std::string_view name);
  /// Throws `Error` for a domain with a colon.
  static OpId intern(std::string_view domain, std::string_view type);

  static constexpr std::optional<OpId> known(std::string_view name) {
    const auto* standard = std::lower_bound(standard_op_names.begin(), standard_op_names.end(), name);
    if (standard != standard_op_names.end() && *standard == name) return at(1 + (standard - standard_op_names.begin()));
    const auto* other = std::find(other_op_names.begin(), other_op_names.end(), name);
    if (other == other_op_names.end()) return std::nullopt;
    return at(known_count - (other_op_names.end() - other));
  }

  [[nodiscard]] constexpr uint32_t index() const { return index_; }
  [[nodiscard]] const std::string& name() const;
  /// Empty for the default domain.
  [[nodiscard]] std::string_view domain() const;
  /// The name without its domain.
  [[nodiscard]] std::string_view type() const;

  constexpr explicit operator bool() const { return index_ != 0; }
  friend constexpr bool operator==(OpId a, OpId b) = default;
  /// By name, so that no result depends on the order in which models were read.
  friend std::strong_ordering operator<=>(OpId a, OpId b) { return a.name() <=> b.name(); }
  friend std::string_view format_as(OpId op) { return op.name(); }

 private:
  static constexpr OpId at(size_t index) {
    OpId op;
    op.index_ = static_cast<uint32_t>(index);
    return op;
  }

  uint32_t index_ = 0;
};

/// Space-separated operators, or "*" for all. A literal is checked at compile time.
class OpSet {
 public:
  constexpr OpSet() = default;
  consteval OpSet(const char* literal) : OpSet(parse(literal)) {}  // NOLINT(google-explicit-constructor)
  /// `names` must outlive the set, and be among those of ir/op_names.hpp.
  static constexpr OpSet parse(std::string_view names) {
    OpSet set;
    set.text_ = names;
    while (!names.empty() && names != "*") {
      const std::string_view name = names.substr(0, names.find(' '));
      const uint32_t index = OpId::known(name).value().index();
      set.bits_[index / 64] |= uint64_t{1} << (index % 64);
      names.remove_prefix(std::min(names.size(), name.size() + 1));
    }
    return set;
  }

  [[nodiscard]] constexpr bool is_all() const { return text_ == "*"; }
  [[nodiscard]] constexpr bool contains(OpId op) const {
    return is_all() || (op.index() < OpId::known_count && ((bits_[op.index() / 64] >> (op.index() % 64)) & 1U) != 0);
  }
  [[nodiscard]] constexpr std::string_view text() const { return text_; }
  /// In the order of the text; none for "*".
  [[nodiscard]] std::vector<OpId> ops() const;

 private:
  std::string_view text_;
  std::array<uint64_t, (OpId::known_count + 63) / 64> bits_{};
};

}  // namespace onnxfit

template <>
struct std::hash<onnxfit::OpId> {
  size_t operator()(onnxfit::OpId op) const noexcept { return op.index(); }
};
