#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/files.hpp"

// As much of the zip format as NumPy uses: stored and deflated members, and zip64.
// Bad data throws `Error`.
namespace onnxfit {

struct ZipMember {
  std::string name;
  /// As it lies in the archive.
  Bytes packed;
  bool deflated = false;
  /// What the archive claims.
  uint64_t size = 0;
  uint32_t checksum = 0;

  /// At most `most` bytes.
  [[nodiscard]] Bytes beginning(size_t most) const;
  [[nodiscard]] Bytes contents() const;
};

std::vector<ZipMember> zip_members(const Bytes& archive);

/// Writes stored members. The archive appears on `commit`.
class ZipWriter {
 public:
  explicit ZipWriter(const std::string& path) : file_(path) {}

  void add(std::string_view name, std::span<const Bytes> pieces);
  void commit();

 private:
  NewFile file_;
  std::string directory_;
  uint64_t count_ = 0;
};

}  // namespace onnxfit
