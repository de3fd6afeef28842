#pragma once

#include <span>
#include <string_view>

namespace onnxfit {

/// A file that travels inside the library: targets/*.toml, and src/**/assets/*.
struct EmbeddedFile {
  /// From the project's root, such as "targets/nnapi.toml".
  std::string_view path;
  std::string_view text;
};

/// Sorted by path.
std::span<const EmbeddedFile> embedded_files();
/// The text of a file that is known to be there.
std::string_view embedded_text(std::string_view path);

}  // namespace onnxfit
