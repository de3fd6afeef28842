#include "io/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view local_signature = "PK\x03\x04";
constexpr std::string_view central_signature = "PK\x01\x02";
constexpr std::string_view end_signature = "PK\x05\x06";
constexpr std::string_view end64_signature = "PK\x06\x06";
constexpr std::string_view locator_signature = "PK\x06\x07";
/// In a 32-bit field: the real number is in the zip64 extra field.
constexpr uint64_t see_zip64 = 0xFFFFFFFF;
constexpr uint64_t zip64_version = 45;

std::string_view slice(std::string_view data, uint64_t start, uint64_t size) {
  if (start > data.size() || size > data.size() - start) fail("it is truncated or corrupt");
  return data.substr(start, size);
}

uint64_t number_at(std::string_view data, uint64_t start, size_t width) {
  uint64_t number = 0;
  std::memcpy(&number, slice(data, start, width).data(), width);
  return number;
}

void put(std::string& out, size_t width, std::initializer_list<uint64_t> numbers) {
  for (const uint64_t number : numbers) out.append(reinterpret_cast<const char*>(&number), width);
}

uint32_t checksum_of(const Bytes& bytes, uint32_t start = 0) {
  if (bytes.size == 0) return start;
  return static_cast<uint32_t>(crc32_z(start, reinterpret_cast<const Bytef*>(bytes.data), bytes.size));
}

std::string_view central_directory(std::string_view archive) {
  const size_t tail = archive.size() - std::min<size_t>(archive.size(), 0x10000 + 22);
  const size_t found = archive.substr(tail).rfind(end_signature);
  if (found == std::string_view::npos)
    fail("it is {}", archive.starts_with("PK") ? "truncated" : "not a NumPy .npz archive");
  const size_t end = tail + found;
  if (end < 20 || slice(archive, end - 20, 4) != locator_signature) {
    return slice(archive, number_at(archive, end + 16, 4), number_at(archive, end + 12, 4));
  }
  const std::string_view record = slice(archive, number_at(archive, end - 12, 8), 56);
  return slice(archive, number_at(record, 48, 8), number_at(record, 40, 8));
}

std::string_view zip64_field(std::string_view extras) {
  while (extras.size() >= 4) {
    const std::string_view field = slice(extras, 4, number_at(extras, 2, 2));
    if (number_at(extras, 0, 2) == 1) return field;
    extras.remove_prefix(4 + field.size());
  }
  return {};
}

/// Reads one entry of the central directory, and moves past it.
ZipMember take_member(const Bytes& archive, std::string_view& directory) {
  if (!directory.starts_with(central_signature)) fail("it is corrupt");
  const std::string_view name = slice(directory, 46, number_at(directory, 28, 2));
  const std::string_view extras = slice(directory, 46 + name.size(), number_at(directory, 30, 2));
  const uint64_t method = number_at(directory, 10, 2);
  if ((number_at(directory, 8, 2) & 1U) != 0) fail("{} is encrypted", in_quotes(name));
  if (method != 0 && method != Z_DEFLATED) fail("{} is compressed in a way that NumPy does not use", in_quotes(name));

  uint64_t wide_fields = 0;
  const auto size_at = [&](size_t start) {
    const uint64_t narrow = number_at(directory, start, 4);
    return narrow == see_zip64 ? number_at(zip64_field(extras), 8 * wide_fields++, 8) : narrow;
  };
  const uint64_t size = size_at(24);
  const uint64_t packed_size = size_at(20);
  const uint64_t offset = size_at(42);
  const std::string_view local = slice(as_text(archive), offset, 30);
  if (!local.starts_with(local_signature) || (method == 0 && size != packed_size)) fail("it is corrupt");
  const uint64_t start = offset + local.size() + number_at(local, 26, 2) + number_at(local, 28, 2);

  ZipMember member{std::string(name), part_of(archive, slice(as_text(archive), start, packed_size)), method != 0, size,
                   static_cast<uint32_t>(number_at(directory, 16, 4))};
  directory.remove_prefix(slice(directory, 0, 46 + name.size() + extras.size() + number_at(directory, 32, 2)).size());
  return member;
}

/// The buffer grows with what really comes out, whatever size the archive claims.
std::string inflated(std::string_view packed, size_t most) {
  constexpr size_t step = size_t{1} << 20U;
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
  std::string result;
  for (int status = Z_OK; status != Z_STREAM_END && result.size() < most;) {
    checkpoint();
    const size_t done = result.size();
    result.resize(done + std::min(step, most - done));
    stream.next_in = reinterpret_cast<const Bytef*>(packed.data()) + stream.total_in;
    stream.avail_in = static_cast<uInt>(std::min<size_t>(step, packed.size() - stream.total_in));
    stream.next_out = reinterpret_cast<Bytef*>(&result[done]);
    stream.avail_out = static_cast<uInt>(result.size() - done);
    status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) fail("its compressed data is corrupt");
    result.resize(result.size() - stream.avail_out);
  }
  return result;
}

}  // namespace

Bytes ZipMember::beginning(size_t most) const {
  most = std::min<uint64_t>(most, size);
  return deflated ? as_bytes(inflated(as_text(packed), most)) : part_of(packed, as_text(packed).substr(0, most));
}

Bytes ZipMember::contents() const {
  Bytes all = beginning(size);
  if (all.size != size || checksum_of(all) != checksum) fail("it is corrupt: its checksum does not match");
  return all;
}

std::vector<ZipMember> zip_members(const Bytes& archive) {
  std::vector<ZipMember> members;
  uint64_t packed = 0;
  for (std::string_view directory = central_directory(as_text(archive)); !directory.empty();) {
    packed += members.emplace_back(take_member(archive, directory)).packed.size;
    if (packed > archive.size) fail("its members overlap");
  }
  return members;
}

void ZipWriter::add(std::string_view name, std::span<const Bytes> pieces) {
  if (name.size() > 0xFFFF) fail("the name {} is too long for an archive", in_quotes(name.substr(0, 40)));
  uint64_t size = 0;
  uint32_t checksum = 0;
  for (const Bytes& piece : pieces) {
    size += piece.size;
    checksum = checksum_of(piece, checksum);
  }
  // What both headers hold. The date is fixed, so that the same arrays give the same bytes.
  constexpr uint64_t utf8_names = 0x800;
  constexpr uint64_t first_of_january_1980 = 0x21;
  std::string common;
  put(common, 2, {zip64_version, utf8_names, 0, 0, first_of_january_1980});
  put(common, 4, {checksum, see_zip64, see_zip64});
  put(common, 2, {name.size()});

  directory_ += central_signature;
  put(directory_, 2, {zip64_version});
  directory_ += common;
  put(directory_, 2, {28, 0, 0, 0});
  put(directory_, 4, {0, see_zip64});
  directory_ += name;
  put(directory_, 2, {1, 24});
  put(directory_, 8, {size, size, file_.size()});
  ++count_;

  std::string local = std::string(local_signature) + common;
  put(local, 2, {20});
  local += name;
  put(local, 2, {1, 16});
  put(local, 8, {size, size});
  file_.write(local);
  for (const Bytes& piece : pieces) file_.write(piece);
}

void ZipWriter::commit() {
  const uint64_t start = file_.size();
  std::string end;
  // NumPy knows an archive without members only by its plain end record.
  if (count_ > 0) {
    end += end64_signature;
    put(end, 8, {44});
    put(end, 2, {zip64_version, zip64_version, 0, 0, 0, 0});
    put(end, 8, {count_, count_, directory_.size(), start});
    end += locator_signature;
    put(end, 4, {0});
    put(end, 8, {start + directory_.size()});
    put(end, 4, {1});
  }
  const uint64_t narrow_count = std::min<uint64_t>(count_, 0xFFFF);
  end += end_signature;
  put(end, 2, {0, 0, narrow_count, narrow_count});
  put(end, 4, {std::min<uint64_t>(directory_.size(), see_zip64), std::min(start, see_zip64)});
  put(end, 2, {0});
  file_.write(directory_);
  file_.write(end);
  file_.commit();
}

}  // namespace onnxfit
