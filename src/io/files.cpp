#include "io/files.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/progress.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

constexpr size_t buffer_bytes = size_t{256} << 10U;
constexpr size_t chunk_bytes = size_t{1} << 20U;

/// Empty if there is no such file.
Path real_path(const Path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

[[noreturn]] void fail_to_read(const Path& path, std::error_code error = {errno, std::generic_category()}) {
  if (error == std::errc::no_such_file_or_directory) fail("{} is missing: no such file", in_quotes(path.text()));
  fail("cannot read {}: {}", in_quotes(path.text()), error.message());
}

std::string resolve(const Path& folder, std::string_view name, const Path& also_allowed) {
  if (name.empty() || name.find('\0') != std::string_view::npos) fail("{} is not a file name", in_quotes(name));
  if (leaves_folder(name)) fail("{} lies outside the folder {}", in_quotes(name), in_quotes(folder.text()));
  std::error_code error;
  const Path real = fs::canonical(folder / name, error);
  if (error) fail_to_read(folder / name, error);
  if (!is_inside(real, real_path(folder)) && real.parent_path() != also_allowed) {
    fail("{} links to a file outside the folder {}", in_quotes(name), in_quotes(folder.text()));
  }
  return real;
}

}  // namespace

Bytes map_file(const Path& path) {
  // Opening a pipe would wait for a writer.
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) fail_to_read(path, error);
  if (fs::is_directory(status)) fail("{} is a directory, not a file", in_quotes(path.text()));
  if (!fs::is_regular_file(status)) fail("{} is not a regular file", in_quotes(path.text()));
  const File file = open_file(path, "r");
  if (!file) fail_to_read(path);
  if (fs::file_size(path, error) == 0) return as_bytes({});
  size_t size = 0;
  const std::shared_ptr<const void> pages = map_pages(file.get(), size);
  if (!pages) fail_to_read(path);
  return {pages, static_cast<const std::byte*>(pages.get()), size, true};
}

std::string read_text(const Path& path, size_t most, std::string_view what) {
  const File file = open_file(path, "r");
  std::string text(file ? most : 0, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) fail("cannot read {} {}: {}", what, in_quotes(path.text()), last_error());
  return text;
}

Bytes as_bytes(std::string text) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  return {owner, reinterpret_cast<const std::byte*>(owner->data()), owner->size()};
}

Bytes part_of(const Bytes& whole, std::string_view part) {
  return {whole.owner, reinterpret_cast<const std::byte*>(part.data()), part.size(), whole.mapped};
}

NewFile::NewFile(Path path) : path_(std::move(path)), buffer_(buffer_bytes, '\0') {
  std::error_code ignored;
  if (!path_exists(path_) || fs::is_regular_file(path_, ignored)) {
    if (path_exists(path_) && fs::is_symlink(path_, ignored)) path_ = real_path(path_);
    temporary_ = path_.parent_path() / (random_name(".onnxfit-") + ".part");
  }
  file_ = temporary_.empty() ? open_file(path_, "w") : open_file(temporary_, "wx");
  if (!file_) fail_with_errno();
  std::setvbuf(file_.get(), buffer_.data(), _IOFBF, buffer_.size());
}

NewFile::~NewFile() {
  file_.reset();
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void NewFile::fail_with_errno() const {
  const std::string cause = last_error();
  // Ctrl-C makes a write to a pipe fail.
  checkpoint();
  fail("cannot write {}: {}", in_quotes(path_.text()), cause);
}

void NewFile::write(std::string_view data) {
  checkpoint();
  size_ += data.size();
  if (!data.empty() && std::fwrite(data.data(), data.size(), 1, file_.get()) != 1) fail_with_errno();
}

void NewFile::write(const Bytes& data) {
  for (size_t start = 0; start < data.size; start += chunk_bytes) {
    const std::string_view chunk = as_text(data).substr(start, chunk_bytes);
    write(chunk);
    part_of(data, chunk).release_pages();
  }
}

void NewFile::write(const Tensor& tensor) {
  const PieceReader read = tensor.reader();
  for (size_t start = 0; start < tensor.byte_size(); start += chunk_bytes) {
    const size_t length = std::min(chunk_bytes, tensor.byte_size() - start);
    write(std::string_view(reinterpret_cast<const char*>(read(start, length)), length));
  }
}

void NewFile::commit() {
  if (std::fclose(file_.release()) != 0) fail_with_errno();
  std::error_code error;
  if (!temporary_.empty()) fs::rename(temporary_, path_, error);
  if (error) fail("cannot write {}: {}", in_quotes(path_.text()), error.message());
  temporary_.clear();
}

void write_file(const Path& path, std::string_view contents) {
  NewFile file(path);
  file.write(contents);
  file.commit();
}

std::string resolve_inside(const Path& folder, std::string_view name) { return resolve(folder, name, {}); }

std::string resolve_beside(const Path& referrer, std::string_view name) {
  const Path folder = folder_of(referrer);
  const Path real_folder = folder_of(path_exists(referrer) ? real_path(referrer) : referrer);
  if (real_folder.filename() == "blobs") return resolve(folder, name, real_folder);
  // A link to a model leaves its data beside the real file.
  const bool only_there = !path_exists(folder / name) && path_exists(real_folder / name);
  return resolve_inside(only_there ? real_folder : folder, name);
}

}  // namespace onnxfit
