#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "io/arrays.hpp"
#include "ir/model.hpp"

namespace onnxfit::calibration {

/// Each holds all inputs for one run. Their tensors may be lazy, and are read one run at a time.
using Feeds = std::span<const NamedTensors>;

/// At most `count` of the feeds, evenly spaced.
std::vector<NamedTensors> spread_over(Feeds feeds, size_t count);

/// Runs the model on each feed, and shows `visit` the named inputs and tensors of its main graph. Nothing is kept.
/// `activity` is for the progress line. It stops early once `is_done`.
void observe(const CanonicalModel& model, const Strings& names, Feeds feeds, std::string_view activity,
             const std::function<void(const NamedTensors&)>& visit, const std::function<bool()>& is_done = {});

}  // namespace onnxfit::calibration
