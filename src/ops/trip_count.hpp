#pragma once

#include <optional>

#include "ir/node.hpp"

namespace onnxfit {

/// How often an inferred Loop runs, if its condition never stops it early.
std::optional<Dim> trip_count(const Node& loop);

}  // namespace onnxfit
