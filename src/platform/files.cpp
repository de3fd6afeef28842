#include "platform/files.hpp"

#include <cerrno>
#include <random>

#include "base/fail.hpp"

namespace onnxfit {

bool path_exists(const Path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool same_file(const Path& a, const Path& b) { return path_exists(a) && stamp_of(a).identity == stamp_of(b).identity; }

std::string last_error() { return std::generic_category().message(errno); }

std::string random_name(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}", prefix, random(), random());
}

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  path_ = fs::absolute(fs::temp_directory_path(error) / random_name("onnxfit-"));
  if (error || !create())
    fail("cannot make a temporary folder: {}; set TMPDIR", error ? error.message() : last_error());
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace onnxfit
