#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnxfit {

/// A result folder that is written all at once or not at all: files gather in a hidden
/// sibling, which `commit` swaps in. Until then, whatever happens, an earlier result stays whole.
class OutputFolder {
 public:
  /// Throws `Error` unless `path` is absent, empty, or an earlier result (a plan.json and the
  /// files that it names), and holds none of `inputs`. Construct it early, to refuse early.
  OutputFolder(std::string path, std::vector<std::string> inputs);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  /// Where to write the file that will be called `name`, which may be "subfolder/file".
  [[nodiscard]] std::string file(std::string_view name) const;
  void commit();

 private:
  void check_replaceable() const;

  std::string shown_;
  std::vector<std::string> inputs_;
  std::string destination_;
  std::string staging_;
  /// Held on `staging_`, so that a later run can tell what a killed one left behind.
  int lock_ = -1;
};

}  // namespace onnxfit
