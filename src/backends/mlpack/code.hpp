#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ir/dim.hpp"

// Pieces of generated C++.
namespace onnxfit::mlpack {

/// "{1, 2}", after the name of a type if there is one.
std::string list_code(std::span<const int64_t> values, std::string_view type = {});
std::string dims_code(std::span<const int64_t> dims);
std::string number_code(float value);
std::string numbers_code(std::span<const float> values);
/// A string literal of printable ASCII, which is also safe at the end of a line comment.
std::string string_code(std::string_view text);

}  // namespace onnxfit::mlpack
