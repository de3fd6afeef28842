#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace onnxfit {

/// The size that a file's name for it stands for: one of `sizes`, or an expression in them as exporters write it,
/// such as "past + new" or "floor(h/2) + 1". Nothing for any other name, or if the result is no size.
std::optional<int64_t> evaluate_size(std::string_view name, const std::map<std::string, int64_t>& sizes);

}  // namespace onnxfit
