#pragma once

#include <set>
#include <string>
#include <vector>

#include "platform/path.hpp"

// What an output folder holds, compared with what its plan.json says that onnxfit wrote there.
namespace onnxfit {

/// Sorted, and without what a file manager or an unfinished run leaves behind.
std::set<std::string> entries_of(const Path& folder);
inline constexpr std::string_view staging_prefix = ".onnxfit-staging-";

/// Each list has paths within the folder.
struct EarlierResult {
  /// Not onnxfit's.
  std::vector<std::string> foreign;
  std::vector<std::string> edited;
  /// onnxfit's, but the plan records no checksums.
  std::vector<std::string> unrecorded;
};

EarlierResult inspect_folder(const Path& root);

/// Adds the checksums of a folder's files to its plan.json, if it has one.
void record_checksums(const Path& root);

}  // namespace onnxfit
