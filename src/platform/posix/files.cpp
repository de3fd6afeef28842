#include "platform/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace onnxfit {

Path::Path(std::string_view utf8) : fs::path(utf8) {}

std::string Path::text() const { return native(); }

File open_file(const Path& path, const std::string& mode) {
  return {std::fopen(path.c_str(), (mode + "e").c_str()), std::fclose};
}

std::shared_ptr<const void> map_pages(FILE* file, size_t& size) {
  size = static_cast<size_t>(lseek(fileno(file), 0, SEEK_END));
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
  if (address == MAP_FAILED) return nullptr;
  return {address, [size](void* mapping) { munmap(mapping, size); }};
}

void drop_pages(const std::byte* data, size_t size) {
  const size_t offset = reinterpret_cast<uintptr_t>(data) % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<std::byte*>(data) - offset, size + offset, MADV_DONTNEED);
}

FileStamp stamp_of(const Path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  std::error_code ignored;
  return {{status.st_dev, status.st_ino}, static_cast<uintmax_t>(status.st_size), fs::last_write_time(path, ignored)};
}

std::shared_ptr<const void> try_lock(const Path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  const std::shared_ptr<FILE> file = File(fdopen(descriptor, "r"), std::fclose);
  return flock(descriptor, LOCK_EX | LOCK_NB) == 0 ? file : nullptr;
}

bool can_rename(const Path& folder) {
#ifdef STATX_ATTR_MOUNT_ROOT
  struct statx status{};
  if (statx(AT_FDCWD, folder.c_str(), 0, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
    return false;
  }
#endif
  const Path parent = folder.parent_path();
  return stamp_of(folder).identity.first == stamp_of(parent).identity.first && access(parent.c_str(), W_OK) == 0;
}

bool exchange_folders(const Path& a, const Path& b) {
#ifdef __APPLE__
  return renamex_np(a.c_str(), b.c_str(), RENAME_SWAP) == 0;
#else
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
#endif
}

bool TemporaryFolder::create() const { return mkdir(path_.c_str(), S_IRWXU) == 0; }

}  // namespace onnxfit
