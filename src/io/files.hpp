#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/tensor.hpp"

// Every failure here throws `Error`, naming the file and the cause.
namespace onnxfit {

/// A regular file's contents, read as they are touched.
Bytes map_file(const std::string& path);

inline std::string_view as_text(const Bytes& bytes) { return {reinterpret_cast<const char*>(bytes.data), bytes.size}; }
Bytes as_bytes(std::string text);
/// A handle on `part`, which lies inside `whole`.
Bytes part_of(const Bytes& whole, std::string_view part);

/// A file that appears, or replaces an older one, only when `commit` succeeds.
class NewFile {
 public:
  explicit NewFile(std::string path);
  ~NewFile();
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;

  void write(std::string_view data);
  /// Mapped pages are given back as they are written.
  void write(const Bytes& data);
  /// The elements, a piece at a time.
  void write(const Tensor& tensor);
  [[nodiscard]] uint64_t size() const { return size_; }
  void commit();

 private:
  void write_through(std::string_view data);
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  /// Empty if `path_` is a device or a pipe, which is written directly.
  std::string temporary_;
  int descriptor_ = -1;
  std::string pending_;
  uint64_t size_ = 0;
};

/// Writes a file whole or not at all.
void write_file(const std::string& path, std::string_view contents);

/// The real path of the file `name` in `folder`, for a name that another file supplied. It must
/// exist, and may not leave the folder: not as an absolute path, through "..", or through a link.
std::string resolve_inside(const std::string& folder, std::string_view name);
/// The same for the folder of the file `referrer`. If that is a link into a Hugging Face cache's
/// blobs, `name` may be one too.
std::string resolve_beside(const std::string& referrer, std::string_view name);

/// Changes when a file is written or replaced. All zero for a missing one.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified_ns = 0;

  bool operator==(const FileStamp&) const = default;
};
FileStamp stamp_of(const std::string& path);

bool is_folder(const std::string& path);
/// "a/b" and "c.onnx" for "a/b/c.onnx". The folder of a bare name is ".".
std::string folder_of(std::string_view path);
std::string file_name_of(std::string_view path);

}  // namespace onnxfit
