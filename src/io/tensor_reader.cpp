#include "io/tensor_reader.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/onnx_fields.hpp"
#include "io/wire.hpp"

namespace onnxfit {

struct TensorReader::Parts {
  std::string_view name;
  int64_t data_type = 0;
  Ints dims;
  std::optional<std::string_view> raw;
  std::vector<std::string_view> fixed;
  Ints integers;
  std::vector<std::string> strings;
  bool external = false;
  std::map<std::string_view, std::string_view> placement;
  std::string extra;

  explicit Parts(std::string_view message) {
    for (const wire::Field& field : wire::Fields(message)) {
      switch (field.number) {
        case proto::Tensor::name:
          name = field.bytes();
          break;
        case proto::Tensor::data_type:
          data_type = field.integer();
          break;
        case proto::Tensor::dims:
          field.append_integers(dims);
          break;
        case proto::Tensor::raw_data:
          raw = field.bytes();
          break;
        case proto::Tensor::float_data:
        case proto::Tensor::double_data:
          fixed.push_back(field.fixed_values(4));
          break;
        case proto::Tensor::int32_data:
        case proto::Tensor::int64_data:
        case proto::Tensor::uint64_data:
          field.append_integers(integers);
          break;
        case proto::Tensor::string_data:
          strings.emplace_back(field.bytes());
          break;
        case proto::Tensor::data_location:
          external = field.integer() == 1;
          break;
        case proto::Tensor::external_data:
          placement[wire::find_bytes(field.bytes(), proto::Entry::key)] =
              wire::find_bytes(field.bytes(), proto::Entry::value);
          break;
        case proto::Tensor::segment:
          fail("tensors in segments are not supported");
        default:
          extra += field.raw;
      }
    }
  }

  [[nodiscard]] uint64_t placement_number(std::string_view key) const {
    const auto entry = placement.find(key);
    if (entry == placement.end() || entry->second.empty()) return 0;
    const std::optional<uint64_t> number = parse_number<uint64_t>(entry->second);
    if (!number) fail("its {} {} is not a size", key, in_quotes(entry->second));
    return *number;
  }
};

namespace {

/// ONNX widens each narrow element, or each byte of packed ones, to an integer.
Bytes narrowed(const Ints& integers, DType dtype) {
  const auto width = static_cast<size_t>(std::clamp(bit_width(dtype) / 8, 1, 8));
  std::vector<std::byte> buffer(integers.size() * width);
  for (size_t i = 0; i < integers.size(); ++i) std::memcpy(&buffer[i * width], &integers[i], width);
  return Bytes::owning(std::move(buffer));
}

Bytes joined(const std::vector<std::string_view>& pieces) {
  std::string all;
  for (const std::string_view piece : pieces) all += piece;
  return as_bytes(std::move(all));
}

/// Sparse indices are flat, or one row of coordinates per value.
Ints flat_positions(const Tensor& indices, int64_t count, const Ints& dims) {
  const Ints extents = indices.rank() == 2 ? dims : Ints{element_count(dims)};
  if (indices.dtype() != DType::int64 || indices.size() != count * static_cast<int64_t>(extents.size())) {
    fail("its indices do not match its values");
  }
  const Ints coordinates = indices.ints();
  Ints positions(static_cast<size_t>(count));
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const int64_t extent = extents[i % extents.size()];
    if (coordinates[i] < 0 || coordinates[i] >= extent) fail("the index {} is out of range", coordinates[i]);
    int64_t& position = positions[i / extents.size()];
    position = (position * extent) + coordinates[i];
  }
  return positions;
}

Tensor densified(const Tensor& values, const Tensor& indices, const Ints& dims) {
  check_rank(dims.size());
  if (bit_width(values.dtype()) < 8) fail("sparse {} is not supported", dtype_name(values.dtype()));
  const size_t size = byte_size(values.dtype(), dims);
  // No pruned network keeps fewer than one weight in a thousand.
  const size_t most = std::min(limits::folded_bytes, limits::folded_growth + (1000 * values.byte_size()));
  if (size > most) {
    throw LimitError(fmt::format("a sparse tensor of {} would take {} MB, over its limit of {} MB on folded size",
                                 count_of(values.size(), "value"), size >> 20U, most >> 20U));
  }
  if (size == 0 && values.size() > 0) fail("it has values but no elements");
  Ints positions = values.size() > 0 ? flat_positions(indices, values.size(), dims) : Ints{};
  return Tensor::lazy(values.dtype(), dims, [values, size, positions = std::move(positions)] {
    const auto width = static_cast<size_t>(bit_width(values.dtype()) / 8);
    const Bytes from = values.bytes();
    std::vector<std::byte> dense(size);
    for (size_t i = 0; i < positions.size(); ++i) {
      std::memcpy(&dense[static_cast<size_t>(positions[i]) * width], from.data + (i * width), width);
    }
    return Bytes::owning(std::move(dense));
  });
}

template <typename Read>
Tensor naming_tensor(std::string_view name, const Read& read) {
  try {
    return read();
  } catch (const LimitError&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", name.empty() ? "a tensor" : "tensor " + in_quotes(name), error.what());
  }
}

}  // namespace

TensorReader::TensorReader(Bytes file, std::optional<std::string> path)
    : file_(std::move(file)), path_(std::move(path)), last_release_(as_text(file_).data()) {}

TensorReader::Initializer TensorReader::read(std::string_view message) {
  Parts parts(message);
  Tensor elements = naming_tensor(parts.name, [&] { return elements_of(parts); });
  return {parts.name, std::move(elements), std::move(parts.extra)};
}

TensorReader::Initializer TensorReader::read_sparse(std::string_view message) {
  Initializer values = read(wire::find_bytes(message, proto::SparseTensor::values));
  Tensor indices;
  Ints dims;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == proto::SparseTensor::indices) indices = read(field.bytes()).elements;
    if (field.number == proto::SparseTensor::dims) field.append_integers(dims);
  }
  values.elements = naming_tensor(values.name, [&] { return densified(values.elements, indices, dims); });
  return values;
}

Tensor TensorReader::elements_of(Parts& parts) {
  check_rank(parts.dims.size());
  const DType dtype = dtype_from_onnx(parts.data_type);
  if (dtype == DType::undefined) fail("it has no element type");
  if (dtype == DType::string) {
    if (std::cmp_not_equal(parts.strings.size(), element_count(parts.dims))) {
      fail("size mismatch: it has the shape {}, but {}", list_text(parts.dims),
           count_of(parts.strings.size(), "string"));
    }
    return Tensor::from_strings(parts.dims, std::move(parts.strings));
  }

  const size_t size = byte_size(dtype, parts.dims);
  Bytes bytes;
  if (parts.external) {
    bytes = external_bytes(parts, size);
  } else if (parts.raw && !parts.raw->empty()) {
    bytes = part_of(file_, *parts.raw);
  } else if (!parts.fixed.empty()) {
    bytes = parts.fixed.size() == 1 ? part_of(file_, parts.fixed.front()) : joined(parts.fixed);
  } else {
    bytes = narrowed(parts.integers, dtype);
  }
  if (bytes.size != size) {
    fail("size mismatch: {}{} takes {} bytes, but it has {}", dtype_name(dtype), list_text(parts.dims), size,
         bytes.size);
  }
  return {dtype, std::move(parts.dims), std::move(bytes)};
}

Bytes TensorReader::external_bytes(const Parts& parts, size_t size) {
  if (!path_) fail("it has external data, so the model must be read from its file");
  const auto location = parts.placement.find("location");
  if (location == parts.placement.end()) fail("its external data has no location");
  const std::string_view name = location->second;

  auto known = data_files_.find(name);
  if (known == data_files_.end()) {
    try {
      known = data_files_.emplace(name, map_file(data_paths_.emplace_back(resolve_beside(*path_, name)))).first;
      refuse_lfs_pointer(known->second, std::string(name));
    } catch (const Error& error) {
      fail("its external data {}", error.what());
    }
  }
  const Bytes& data = known->second;
  const uint64_t offset = parts.placement_number("offset");
  const uint64_t stated = parts.placement_number("length");
  const uint64_t length = stated == 0 ? size : stated;
  if (offset > data.size || length > data.size - offset) {
    fail("its external data needs {} bytes at offset {}, but {} has only {}; is it truncated?", length, offset,
         in_quotes(name), data.size);
  }
  return part_of(data, as_text(data).substr(offset, length));
}

void TensorReader::reached(std::string_view part) {
  const char* position = std::to_address(part.begin());
  constexpr std::ptrdiff_t stride = std::ptrdiff_t{4} << 20U;
  if (std::abs(position - last_release_) < stride) return;
  file_.release_pages();
  last_release_ = position;
}

void check_rank(size_t rank) {
  if (rank <= limits::rank) return;
  throw LimitError(fmt::format("a tensor has rank {}, over the limit of {}", rank, limits::rank));
}

void refuse_lfs_pointer(const Bytes& file, const std::string& path) {
  if (file.size < 1024 && as_text(file).starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`", in_quotes(path));
  }
}

}  // namespace onnxfit
