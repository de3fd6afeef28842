#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/path.hpp"

namespace onnxfit {

/// `wanted`, or else `wanted-2` and so on: a path at which there is nothing.
std::string unused_name(const std::string& wanted);

/// "fitted" for "fitted.onnx", which the user must have meant as a file. Nothing for a folder's name.
std::optional<std::string> folder_instead_of(const std::string& path);

/// A result folder that is written all at once or not at all: files gather in a hidden
/// sibling, which `commit` swaps in. Until then, whatever happens, an earlier result stays whole.
class OutputFolder {
 public:
  /// Throws `Error` unless `path` is absent, empty, or an earlier result (a plan.json and the
  /// files that it names, unedited), and holds none of `inputs`. Construct it early, to refuse early.
  OutputFolder(std::string path, std::vector<std::string> inputs);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  /// Where to write the file that will be called `name`, which may be "subfolder/file".
  [[nodiscard]] std::string file(std::string_view name) const;
  /// Adds checksums to plan.json. An earlier result without any is moved aside, and its new path is returned.
  std::optional<std::string> commit();

 private:
  /// Returns the files for which the earlier result records no checksums.
  [[nodiscard]] std::vector<std::string> check_replaceable() const;
  void check_unrecorded(const std::vector<std::string>& names) const;

  std::string shown_;
  std::vector<std::string> inputs_;
  Path destination_;
  Path staging_;
  /// Held on `staging_`, so that a later run can tell what a killed one left behind.
  std::shared_ptr<const void> lock_;
};

}  // namespace onnxfit
