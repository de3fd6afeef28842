#include "io/arrays.hpp"

#include <array>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/npy.hpp"
#include "io/tensor_reader.hpp"
#include "io/zip.hpp"

namespace onnxfit {
namespace {

Tensor decode_member(const ZipMember& member) {
  const uint64_t size = npy_size(as_text(member.beginning(longest_npy_header)));
  if (size != member.size) fail("its header describes {} bytes, but the archive has {}", size, member.size);
  return decode_npy(member.contents());
}

template <typename Decode>
auto read_file(const std::string& path, const Decode& decode) {
  const Bytes file = map_file(path);
  refuse_lfs_pointer(file, path);
  return naming_errors("cannot read " + in_quotes(path), [&] { return decode(file); });
}

}  // namespace

NamedTensors decode_npz(const Bytes& file) {
  if (file.size == 0) fail("it is empty");
  if (as_text(file).starts_with("\x93NUMPY")) fail("it is a single .npy array without a name, not an .npz archive");
  const std::vector<ZipMember> members = zip_members(file);
  uint64_t room = limits::verification_bytes;
  for (const ZipMember& member : members) {
    if (!member.deflated) continue;
    if (member.size > room) {
      throw LimitError(fmt::format("it unpacks to more than the limit of {} GB", limits::verification_bytes >> 30U));
    }
    room -= member.size;
  }
  NamedTensors tensors;
  for (const ZipMember& member : members) {
    const std::string name = member.name.substr(0, member.name.size() - (member.name.ends_with(".npy") ? 4 : 0));
    if (tensors.contains(name)) fail("it holds {} twice", in_quotes(name));
    tensors.emplace(name, naming_errors("array " + in_quotes(name), [&] { return decode_member(member); }));
  }
  return tensors;
}

Tensor read_npy(const std::string& path) { return read_file(path, decode_npy); }
NamedTensors read_npz(const std::string& path) { return read_file(path, decode_npz); }

void write_npy(const Tensor& tensor, const std::string& path) {
  const NpyParts parts = encode_npy(tensor);
  NewFile file(path);
  file.write(parts.header);
  file.write(parts.elements);
  file.commit();
}

void write_npz(const NamedTensors& tensors, const std::string& path) {
  ZipWriter archive(path);
  for (const auto& [name, tensor] : tensors) {
    const NpyParts parts = encode_npy(tensor);
    archive.add(name + ".npy", std::array{as_bytes(parts.header), parts.elements});
  }
  archive.commit();
}

}  // namespace onnxfit
