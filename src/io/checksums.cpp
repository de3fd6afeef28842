#include "io/checksums.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <chrono>
#include <cstdlib>

#include "base/progress.hpp"
#include "io/files.hpp"

namespace onnxfit {
namespace {

constexpr uintmax_t large_bytes = uintmax_t{16} << 20U;
constexpr size_t chunk_bytes = size_t{4} << 20U;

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

/// The moment within the second of `time` that stands for a checksum. Never the second's start, which archives and
/// coarse file systems give every file.
fs::file_time_type time_for(const std::string& checksum, fs::file_time_type time) {
  using Ticks = fs::file_time_type::duration;
  const auto ticks = static_cast<int64_t>(std::strtoull(checksum.c_str(), nullptr, 16) % (Ticks::period::den - 1));
  return std::chrono::floor<std::chrono::seconds>(time) + Ticks(1 + ticks);
}

}  // namespace

std::string checksum(std::string_view bytes) { return fmt::format("{:08x}", extended(0, bytes)); }

// plan.json cannot hold the time, since the same command must give the same bytes. Any write moves the
// nanoseconds, and so does a copy that drops them: then the file is read.
std::string record_checksum(const std::string& path) {
  std::string sum = file_checksum(path);
  if (const FileStamp stamp = stamp_of(path); stamp.size >= large_bytes) {
    std::error_code ignored;
    fs::last_write_time(Path(path), time_for(sum, stamp.modified - std::chrono::seconds(1)), ignored);
  }
  return sum;
}

bool has_checksum(const std::string& path, const std::string& expected) {
  const FileStamp stamp = stamp_of(path);
  if (stamp.size >= large_bytes && stamp.modified == time_for(expected, stamp.modified)) return true;
  return file_checksum(path) == expected;
}

}  // namespace onnxfit
