#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "platform/path.hpp"

// What std::filesystem lacks.
namespace onnxfit {

/// The words for `errno`.
std::string last_error();
/// A name that is unlikely to exist: `prefix` and random digits.
std::string random_name(std::string_view prefix);

using File = std::unique_ptr<FILE, int (*)(FILE*)>;
/// As `fopen`, in binary, and closed to child processes.
File open_file(const Path& path, const std::string& mode);

/// Maps a whole file that is not empty, and gives its size. Null on failure, with `errno` set.
std::shared_ptr<const void> map_pages(FILE* file, size_t& size);
/// Lets the system drop these pages of a mapping. They are read again when touched.
void drop_pages(const std::byte* data, size_t size);

/// Changes when a file is written or replaced. All zero for a missing one.
struct FileStamp {
  /// The device, and the file's number on it.
  std::pair<uint64_t, uint64_t> identity;
  uintmax_t size = 0;
  fs::file_time_type modified;

  bool operator==(const FileStamp&) const = default;
};
FileStamp stamp_of(const Path& path);

/// Held until its last copy or this process ends. Null if another holds it.
std::shared_ptr<const void> try_lock(const Path& folder);
/// False for a mount point, and where the parent is read-only.
bool can_rename(const Path& folder);
/// Gives each the other's name in one step. False if the system cannot.
bool exchange_folders(const Path& a, const Path& b);

/// A new folder that only this user can enter. It goes away with this object, and all in it. Throws `Error`.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  /// Absolute, so that it cannot pass for an option.
  [[nodiscard]] const Path& path() const { return path_; }

 private:
  /// False on failure, with `errno` set.
  [[nodiscard]] bool create() const;

  Path path_;
};

}  // namespace onnxfit
