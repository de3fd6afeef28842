#pragma once

#include <string>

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

}  // namespace onnxfit
