// What can be proved of dynamic sizes, any of which may be 0, and symbols for sizes that no polynomial gives.
#pragma once

#include <string>
#include <string_view>

#include "ir/dim.hpp"

namespace onnxfit {

/// Starts an anonymous symbol.
constexpr char anonymous_mark = '\x01';
/// These enclose the parts of a symbol that tell it from others of its name, and that no user sees.
constexpr char qualifier_open = '\x02';
constexpr char qualifier_close = '\x03';

std::string without_qualifiers(std::string_view key);

/// A symbol that is shown as `like` is, but equals only those of the same name and `qualifier`.
Dim qualified(const Dim& like, std::string_view qualifier);
/// A text that no other size of the model has, such as "batch[2]". Empty if the size is anonymous.
std::string distinct_name(const Dim& size);

/// What two dynamic sizes broadcast to. Either may be 1, so it is neither of them unless they are equal.
Dim broadcast_size(const Dim& a, const Dim& b);
bool is_broadcast_size(const Dim& size);
/// max(size, 0).
Dim at_least_zero(const Dim& size);

bool provably_nonnegative(const Dim& size);
bool provably_positive(const Dim& size);
/// The least value of a size that is not 0.
int64_t least_if_positive(const Dim& size);
/// Whether `b` is provably 0 wherever `a` is.
bool zero_implies(const Dim& a, const Dim& b);

}  // namespace onnxfit
