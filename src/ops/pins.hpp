#pragma once

#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnxfit {

/// Holds any float64, int64 or uint64 exactly.
struct PinnedNumber {
  // NOLINTBEGIN(google-explicit-constructor)
  PinnedNumber(double number = 0);
  PinnedNumber(std::integral auto number) : real(static_cast<double>(number)), bits(static_cast<uint64_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)
  explicit operator double() const { return real; }
  bool operator==(const PinnedNumber&) const = default;

  /// The nearest float64.
  double real;
  /// The number modulo 2^64, if it is whole and smaller than that in size.
  std::optional<uint64_t> bits;
};
using PinnedNumbers = std::vector<PinnedNumber>;

/// What the user fixes about a model's inputs. The rest stays dynamic.
struct Pins {
  /// By input name; "" means the only input, and `*` any text. A size of -1 stays as it is.
  std::map<std::string, Ints> shapes;
  std::map<std::string, int64_t> dims;
  /// By input name. One number fills the whole tensor. The input becomes a constant.
  std::map<std::string, PinnedNumbers> values;

  [[nodiscard]] bool empty() const { return shapes.empty() && dims.empty() && values.empty(); }
};

/// False for the names that exporters give to any size they do not know, such as "?" or "None".
bool names_one_size(const std::string& name);

/// All digits of a 64-bit integer, and else the shortest text that gives the same float64.
std::string pinned_text(PinnedNumber number);
/// The elements of an arithmetic tensor.
PinnedNumbers pinned_numbers(const Tensor& tensor);

/// Applies pins to the inputs of a model in either form. Inference is left to the caller.
/// Throws `Error` for an unknown name or an impossible shape or value.
void pin(Model& model, const Pins& pins);

}  // namespace onnxfit
