#pragma once

#include <string>
#include <vector>

#include "target/node_rules.hpp"
#include "target/profile.hpp"

namespace onnxfit {

/// The text of one profile, built in or the user's.
struct ProfileSource {
  /// For messages, and for finding the files that it extends.
  std::string path;
  /// The profile's name unless it states one.
  std::string stem;
  std::string text;
  /// What followed "@"; empty for the default.
  std::string version;
  bool builtin = false;
};

/// Finds NAME or a file, either with an optional @VERSION. A relative path starts at the folder of
/// `extended_by`, if there is one. Throws `Error`, with a suggestion, if there is no such profile.
ProfileSource find_profile(const std::string& spec, const ProfileSource* extended_by);

/// The profile and those that it extends, in that order. A profile from a pipe can be read only once, and is left out.
std::vector<ProfileSource> profile_chain(const std::string& spec);

/// A profile's text without its top-level `extends` and `sources`, which may hold paths and command lines.
std::string text_without_references(const ProfileSource& source);

/// A profile that may still be narrowed.
struct ProfileDraft {
  Profile profile;
  NodeRules rules;
};

/// Reads NAME, NAME@VERSION, a TOML file, or "" for all of ONNX, with all that it extends.
/// Throws `Error` naming the file and line of a mistake.
ProfileDraft read_profile(const std::string& spec, const std::string& text);

}  // namespace onnxfit
