#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fail.hpp"
#include "ir/tensor.hpp"
#include "platform/files.hpp"

// Every failure here throws `Error`, naming the file and the cause.
namespace onnxfit {

/// A regular file's contents, read as they are touched.
Bytes map_file(const Path& path);
/// All of a file or a pipe, or its first `most` bytes. `what` names it in an error, as "the profile".
std::string read_text(const Path& path, size_t most, std::string_view what);

/// Calls `read`, and puts `subject` before the message of any error.
template <typename Read>
auto naming_errors(const std::string& subject, const Read& read) {
  try {
    return read();
  } catch (const LimitError& error) {
    throw LimitError(fmt::format("{}: {}", subject, error.what()));
  } catch (const Error& error) {
    fail("{}: {}", subject, error.what());
  }
}

inline std::string_view as_text(const Bytes& bytes) { return {reinterpret_cast<const char*>(bytes.data), bytes.size}; }
Bytes as_bytes(std::string text);
/// A handle on `part`, which lies inside `whole`.
Bytes part_of(const Bytes& whole, std::string_view part);

/// A file that appears, or replaces an older one, only when `commit` succeeds.
class NewFile {
 public:
  explicit NewFile(Path path);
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
  [[noreturn]] void fail_with_errno() const;

  Path path_;
  /// Empty if `path_` is a device or a pipe, which is written directly.
  Path temporary_;
  std::string buffer_;
  File file_{nullptr, nullptr};
  uint64_t size_ = 0;
};

/// Writes a file whole or not at all.
void write_file(const Path& path, std::string_view contents);

/// The real path of the file `name` in `folder`, for a name that another file supplied. It must
/// exist, and may not leave the folder: not as an absolute path, through "..", or through a link.
std::string resolve_inside(const Path& folder, std::string_view name);
/// The same for the folder of the file `referrer`. If that is a link into a Hugging Face cache's
/// blobs, `name` may be one too.
std::string resolve_beside(const Path& referrer, std::string_view name);

}  // namespace onnxfit
