#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace onnxfit {

using Ints = std::vector<int64_t>;

/// A size: a number, or a polynomial over symbols that stand for whole numbers, 0 included.
/// The form is canonical, so `==` means "provably equal" and `!=` only "not provably equal".
class Dim {
 public:
  /// coefficient * symbols[0] * symbols[1] * ...
  struct Term {
    std::vector<std::string> symbols;
    int64_t coefficient = 0;
    bool operator==(const Term&) const = default;
  };

  Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  static Dim named(std::string symbol);
  /// A new symbol, equal to nothing but its copies.
  static Dim unknown();

  [[nodiscard]] bool is_static() const { return !terms_; }
  /// Requires `is_static()`.
  [[nodiscard]] int64_t value() const;
  /// The user's name for this size, if it is exactly one named symbol.
  [[nodiscard]] std::optional<std::string> name() const;
  /// Whether it depends on a symbol made by `unknown()`.
  [[nodiscard]] bool is_anonymous() const;
  [[nodiscard]] std::vector<Term> terms() const;

  /// "3", "batch", "2*h + 1" or "?".
  [[nodiscard]] std::string text() const;
  /// Like `text()`, but equal only for equal sizes.
  [[nodiscard]] std::string key() const;

  friend bool operator==(const Dim& a, const Dim& b);
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  /// a / b, if the division provably leaves no remainder.
  friend std::optional<Dim> exact_div(const Dim& a, const Dim& b);

 private:
  static Dim from_terms(std::vector<Term> terms);

  int64_t value_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

Dim ceil_div(const Dim& a, const Dim& b);
bool provably_different(const Dim& a, const Dim& b);

using Shape = std::vector<Dim>;

Shape to_shape(std::span<const int64_t> dims);
std::optional<Ints> static_dims(std::span<const Dim> shape);
Dim product(std::span<const Dim> dims);
/// The product of shape[begin, end).
Dim product(const Shape& shape, int64_t begin, int64_t end);
/// Throws `Error` on a negative size or on overflow.
int64_t element_count(std::span<const int64_t> dims);
/// "[batch,3,?,?]".
std::string shape_text(std::span<const Dim> shape);

/// Maps [-rank, rank) to [0, rank). Throws `Error` outside it.
int64_t normal_axis(int64_t axis, int64_t rank);
/// begin, begin + 1, ..., end - 1.
Ints iota(int64_t begin, int64_t end);

}  // namespace onnxfit
