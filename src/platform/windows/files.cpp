#include "platform/files.hpp"

#include <direct.h>
#include <io.h>

#include <cerrno>

#include "platform/windows/win32.hpp"

namespace onnxfit {

using namespace win32;

Path::Path(std::string_view utf8) : fs::path(wide(utf8)) {}

std::string Path::text() const { return narrow(generic_wstring()); }

File open_file(const Path& path, const std::string& mode) {
  return {_wfopen(path.c_str(), wide(mode + "bN").c_str()), std::fclose};
}

std::shared_ptr<const void> map_pages(FILE* file, size_t& size) {
  size = static_cast<size_t>(_filelengthi64(_fileno(file)));
  auto* const opened = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file)));
  const Handle section = own(CreateFileMappingW(opened, nullptr, PAGE_READONLY, 0, 0, nullptr));
  const void* address = section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, size) : nullptr;
  if (address) return {address, UnmapViewOfFile};
  errno = ENOMEM;
  return nullptr;
}

// Unlocking pages that are not locked takes them out of the working set.
void drop_pages(const std::byte* data, size_t size) { VirtualUnlock(const_cast<std::byte*>(data), size); }

FileStamp stamp_of(const Path& path) {
  const Handle file = own(CreateFileW(path.c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                      OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
  BY_HANDLE_FILE_INFORMATION info{};
  if (!file || !GetFileInformationByHandle(file.get(), &info)) return {};
  const auto joined = [](uint64_t high, uint64_t low) { return (high << 32U) | low; };
  std::error_code ignored;
  return {{info.dwVolumeSerialNumber, joined(info.nFileIndexHigh, info.nFileIndexLow)},
          joined(info.nFileSizeHigh, info.nFileSizeLow),
          fs::last_write_time(path, ignored)};
}

// A handle inside the folder would keep it from being renamed, so the lock is an object of the folder's name.
std::shared_ptr<const void> try_lock(const Path& folder) {
  const std::wstring name = L"Global\\" + folder.filename().native();
  Handle event = own(CreateEventW(nullptr, FALSE, FALSE, name.c_str()));
  if (GetLastError() == ERROR_ALREADY_EXISTS) return nullptr;
  return event;
}

bool can_rename(const Path& folder) {
  return folder.has_relative_path() && stamp_of(folder).identity.first == stamp_of(folder.parent_path()).identity.first;
}

bool exchange_folders(const Path& /*a*/, const Path& /*b*/) { return false; }

// Each user has a folder for temporary files, which others cannot enter.
bool TemporaryFolder::create() const { return _wmkdir(path_.c_str()) == 0; }

}  // namespace onnxfit
