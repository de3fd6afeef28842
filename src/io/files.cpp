#include "io/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

constexpr size_t buffer_bytes = size_t{256} << 10U;
constexpr size_t chunk_bytes = size_t{1} << 20U;

std::optional<std::string> real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? std::optional<std::string>(real.get()) : std::nullopt;
}

[[noreturn]] void fail_to_read(const std::string& path) {
  if (errno == ENOENT) fail("{} is missing: no such file", in_quotes(path));
  const char* cause = std::strerror(errno);
  fail("cannot read {}: {}", in_quotes(path), cause);
}

bool climbs_out(std::string_view name) {
  int depth = 0;
  for (const std::string& step : split_text(name, "/")) {
    if (step != ".") depth += step == ".." ? -1 : 1;
    if (depth < 0) return true;
  }
  return name.starts_with('/');
}

std::string resolve(const std::string& folder, std::string_view name, const std::string& also_allowed) {
  if (name.empty() || name.find('\0') != std::string_view::npos) fail("{} is not a file name", in_quotes(name));
  if (climbs_out(name)) fail("{} lies outside the folder {}", in_quotes(name), in_quotes(folder));
  const std::string path = fmt::format("{}/{}", folder, name);
  const auto real = real_path(path);
  if (!real) fail_to_read(path);
  const auto root = real_path(folder);
  const bool inside = root && (*root == "/" || real->starts_with(*root + '/'));
  if (!inside && folder_of(*real) != also_allowed) {
    fail("{} links to a file outside the folder {}", in_quotes(name), in_quotes(folder));
  }
  return *real;
}

}  // namespace

Bytes map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_to_read(path);
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor, [](const int* open) { close(*open); });

  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail_to_read(path);
  if (S_ISDIR(status.st_mode)) fail("{} is a directory, not a file", in_quotes(path));
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", in_quotes(path));
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return as_bytes({});

  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) fail_to_read(path);
  std::shared_ptr<const void> owner(address, [size](void* mapping) { munmap(mapping, size); });
  return {std::move(owner), static_cast<const std::byte*>(address), size, true};
}

Bytes as_bytes(std::string text) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  return {owner, reinterpret_cast<const std::byte*>(owner->data()), owner->size()};
}

Bytes part_of(const Bytes& whole, std::string_view part) {
  return {whole.owner, reinterpret_cast<const std::byte*>(part.data()), part.size(), whole.mapped};
}

NewFile::NewFile(std::string path) : path_(std::move(path)) {
  struct stat status{};
  if (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (lstat(path_.c_str(), &status) == 0 && S_ISLNK(status.st_mode)) path_ = real_path(path_).value_or(path_);
    int attempt = 0;
    do {
      temporary_ = fmt::format("{}/.onnxfit-{}-{}.part", folder_of(path_), getpid(), attempt++);
      descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
  }
  if (descriptor_ < 0) fail_with_errno();
}

NewFile::~NewFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void NewFile::fail_with_errno() const {
  const char* cause = std::strerror(errno);
  fail("cannot write {}: {}", in_quotes(path_), cause);
}

void NewFile::write_through(std::string_view data) {
  while (!data.empty()) {
    checkpoint();
    const ssize_t written = ::write(descriptor_, data.data(), data.size());
    if (written < 0 && errno != EINTR) fail_with_errno();
    if (written > 0) data.remove_prefix(static_cast<size_t>(written));
  }
}

void NewFile::write(std::string_view data) {
  size_ += data.size();
  if (pending_.size() + data.size() <= buffer_bytes) {
    pending_ += data;
    return;
  }
  write_through(pending_);
  pending_.clear();
  write_through(data);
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
  write_through(pending_);
  if (close(std::exchange(descriptor_, -1)) != 0) fail_with_errno();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno();
  temporary_.clear();
}

void write_file(const std::string& path, std::string_view contents) {
  NewFile file(path);
  file.write(contents);
  file.commit();
}

std::string resolve_inside(const std::string& folder, std::string_view name) { return resolve(folder, name, {}); }

std::string resolve_beside(const std::string& referrer, std::string_view name) {
  const std::string folder = folder_of(referrer);
  const std::string real_folder = folder_of(real_path(referrer).value_or(referrer));
  if (file_name_of(real_folder) == "blobs") return resolve(folder, name, real_folder);
  // A link to a model leaves its data beside the real file.
  const bool only_there =
      !real_path(fmt::format("{}/{}", folder, name)) && real_path(fmt::format("{}/{}", real_folder, name));
  return resolve_inside(only_there ? real_folder : folder, name);
}

FileStamp stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  return {status.st_dev, status.st_ino, status.st_size,
          (status.st_mtim.tv_sec * 1'000'000'000) + status.st_mtim.tv_nsec};
}

bool is_folder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

std::string folder_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

std::string file_name_of(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

}  // namespace onnxfit
