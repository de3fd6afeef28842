#include "io/checksums.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <zlib.h>

#include <array>
#include <cstdlib>

#include "base/progress.hpp"
#include "io/files.hpp"

namespace onnxfit {
namespace {

constexpr int64_t large_bytes = int64_t{16} << 20U;
constexpr size_t chunk_bytes = size_t{4} << 20U;
constexpr int64_t second_ns = 1'000'000'000;

uLong extended(uLong crc, std::string_view bytes) {
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string file_checksum(const std::string& path) {
  const Bytes file = map_file(path);
  uLong crc = 0;
  for (size_t start = 0; start < file.size; start += chunk_bytes) {
    checkpoint();
    const std::string_view chunk = as_text(file).substr(start, chunk_bytes);
    crc = extended(crc, chunk);
    part_of(file, chunk).release_pages();
  }
  return fmt::format("{:08x}", crc);
}

/// Never 0, which archives and coarse file systems give every file.
int64_t nanoseconds_for(const std::string& checksum) {
  return 1 + static_cast<int64_t>(std::strtoull(checksum.c_str(), nullptr, 16) % (second_ns - 1));
}

}  // namespace

std::string checksum(std::string_view bytes) { return fmt::format("{:08x}", extended(0, bytes)); }

// plan.json cannot hold the time, since the same command must give the same bytes. Any write moves the
// nanoseconds, and so does a copy that drops them: then the file is read.
std::string record_checksum(const std::string& path) {
  std::string sum = file_checksum(path);
  if (const FileStamp stamp = stamp_of(path); stamp.size >= large_bytes) {
    const std::array<timespec, 2> times = {
        {{0, UTIME_OMIT}, {(stamp.modified_ns / second_ns) - 1, nanoseconds_for(sum)}}};
    utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
  }
  return sum;
}

bool has_checksum(const std::string& path, const std::string& expected) {
  const FileStamp stamp = stamp_of(path);
  if (stamp.size >= large_bytes && stamp.modified_ns % second_ns == nanoseconds_for(expected)) return true;
  return file_checksum(path) == expected;
}

}  // namespace onnxfit
