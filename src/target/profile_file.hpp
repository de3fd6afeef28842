#pragma once

#include <string>

#include "target/node_rules.hpp"
#include "target/profile.hpp"

namespace onnxfit {

/// A profile that may still be narrowed.
struct ProfileDraft {
  Profile profile;
  NodeRules rules;
};

/// Reads NAME, NAME@VERSION, a TOML file, or "" for all of ONNX, with all that it extends.
/// Throws `Error` naming the file and line of a mistake.
ProfileDraft read_profile(const std::string& spec, const std::string& text);

}  // namespace onnxfit
