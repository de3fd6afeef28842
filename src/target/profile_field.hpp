#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.hpp"
#include "onnxfit/error.hpp"
#include "target/profile_source.hpp"

namespace onnxfit {

/// A key of a profile with its value. Its readers check the type, and throw an `Error` that names
/// the file and line. A field points into its `ProfileSource`, and into the root field's document.
class Field {
 public:
  enum class Kind : uint8_t { boolean, number, text, list, other };

  /// Parses the TOML text.
  explicit Field(const ProfileSource& source);

  [[nodiscard]] Kind kind() const;
  [[nodiscard]] std::string_view key() const { return key_; }
  /// "file:line".
  [[nodiscard]] std::string place() const;
  [[noreturn]] void refuse(std::string_view problem) const;
  [[noreturn]] void must_be(std::string_view what) const;

  /// Adds the place to an error from `read`.
  template <typename Read>
  [[nodiscard]] auto located(Read read) const {
    try {
      return read();
    } catch (const Error& error) {
      refuse(error.what());
    }
  }

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] int64_t integer(int64_t least, int64_t most = std::numeric_limits<int>::max()) const;
  [[nodiscard]] double number() const;
  [[nodiscard]] double positive() const;
  [[nodiscard]] const std::string& raw_text() const;
  /// Safe to print.
  [[nodiscard]] std::string text() const;
  /// The position of the text among `options`.
  [[nodiscard]] size_t choice(const Strings& options) const;

  [[nodiscard]] std::vector<Field> items() const;
  [[nodiscard]] Strings texts() const;
  [[nodiscard]] Strings ops() const;
  [[nodiscard]] std::vector<DType> dtypes() const;

  /// A table's entries, in the file's order.
  [[nodiscard]] std::vector<Field> entries() const;
  /// Checks that this is a table with no other keys than these, which spaces separate.
  void allow_keys(std::string_view spaced) const;
  [[nodiscard]] std::optional<Field> find(std::string_view key) const;
  [[nodiscard]] Field get(std::string_view key) const;

 private:
  Field(const Field& parent, const void* node, std::string_view key);

  const ProfileSource* source_;
  std::shared_ptr<const void> document_;
  /// A toml::node. That header is slow to compile, so one file alone includes it.
  const void* node_;
  std::string_view key_;
};

}  // namespace onnxfit
