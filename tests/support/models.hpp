#pragma once

#include <string>
#include <string_view>

#include "ir/model.hpp"

namespace onnxfit::test {

/// A model as written, from the short text form of `Rule::fires`.
FileModel written(std::string_view text);
/// The same, imported.
CanonicalModel imported(std::string_view text);

/// The main graph's operators in order: "Conv Relu".
std::string ops(const Model& model);
/// The main graph's value of that name.
Value& value(const Model& model, std::string_view name);

}  // namespace onnxfit::test
