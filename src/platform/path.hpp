#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace onnxfit {

namespace fs = std::filesystem;

inline constexpr std::string_view path_separators = fs::path::preferred_separator == '/' ? "/" : "/\\";

/// A path that converts from and to UTF-8. On Windows, `fs::path` itself would use the user's code page.
class Path : public fs::path {
 public:
  Path() = default;
  // NOLINTBEGIN(google-explicit-constructor): so that no caller has to remember the conversion.
  Path(fs::path other) : fs::path(std::move(other)) {}
  Path(std::string_view utf8);
  Path(const std::string& utf8) : Path(std::string_view(utf8)) {}
  Path(const char* utf8) : Path(std::string_view(utf8)) {}
  operator std::string() const { return text(); }
  // NOLINTEND(google-explicit-constructor)

  /// With '/' between the names.
  [[nodiscard]] std::string text() const;

  template <typename Name>
  Path operator/(const Name& name) const {
    return fs::path(*this) /= static_cast<const fs::path&>(Path(name));
  }
};

// What cannot be examined counts as absent.
bool path_exists(const Path& path);
bool is_folder(const Path& path);
bool same_file(const Path& a, const Path& b);

/// Whether `name` starts from a root or a drive, or climbs out through "..". Links are not followed.
inline bool leaves_folder(const Path& name) {
  const fs::path normal = name.lexically_normal();
  return normal.has_root_path() || (!normal.empty() && *normal.begin() == "..");
}
/// For canonical paths. A folder is inside itself.
inline bool is_inside(const Path& path, const Path& folder) {
  return !folder.empty() && std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

/// "a/b" and "c.onnx" for "a/b/c.onnx". The folder of a bare name is ".".
inline std::string folder_of(const Path& path) { return path.has_parent_path() ? Path(path.parent_path()) : "."; }
inline std::string file_name_of(const Path& path) { return Path(path.filename()); }

}  // namespace onnxfit
