#pragma once

#include <functional>
#include <optional>
#include <string>

#include "partition/partition.hpp"

namespace onnxfit {

/// The vendor's command for a device stage written to `path`, quoted for a POSIX shell.
/// Nothing for a host stage, or if the profile has no such command.
/// `respell` is applied to the profile's own words.
std::optional<std::string> compile_command(const Target& target, const Stage& stage, const std::string& path,
                                           const std::function<std::string(std::string_view)>& respell = {});

}  // namespace onnxfit
