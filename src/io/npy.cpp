#include "io/npy.hpp"

#include <utf8.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/tensor_reader.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType dtype;
};
constexpr std::array<TypeCode, 14> type_codes{{{"b1", DType::boolean},
                                               {"i1", DType::int8},
                                               {"i2", DType::int16},
                                               {"i4", DType::int32},
                                               {"i8", DType::int64},
                                               {"u1", DType::uint8},
                                               {"u2", DType::uint16},
                                               {"u4", DType::uint32},
                                               {"u8", DType::uint64},
                                               {"f2", DType::float16},
                                               {"f4", DType::float32},
                                               {"f8", DType::float64},
                                               {"c8", DType::complex64},
                                               {"c16", DType::complex128}}};

struct Header {
  DType dtype = DType::undefined;
  /// NumPy's letter: 'f', 'U' and so on.
  char kind = 0;
  size_t item_size = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Ints dims;
  size_t start = 0;
  size_t data_size = 0;
};

int64_t parse_size(std::string_view text) {
  if (text.ends_with('L')) text.remove_suffix(1);
  const int64_t size = parse_number<int64_t>(text).value_or(-1);
  if (size < 0) fail("its header has the size {}", in_quotes(text));
  return size;
}

/// What follows a key in the header's dictionary.
std::string_view entry(std::string_view dictionary, std::string_view key) {
  const size_t at = dictionary.find(key);
  const size_t start = at == std::string_view::npos ? at : dictionary.find_first_not_of("'\"", at + key.size());
  const size_t value = dictionary.find_first_not_of(": ", start);
  if (value == std::string_view::npos) fail("its header has no {}", key);
  return dictionary.substr(value);
}

std::string_view enclosed(std::string_view text, char close) {
  const size_t end = text.find(close, 1);
  if (end == std::string_view::npos) fail("its header is malformed");
  return text.substr(1, end - 1);
}

void read_type(std::string_view value, Header& header) {
  if (value.starts_with('[')) fail("it holds a structured array; save each field by itself");
  std::string_view code = enclosed(value, value.front());
  header.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  header.kind = code.empty() ? '?' : code.front();
  if (header.kind == 'O') fail("it holds pickled Python objects, which are not loaded; save an array of numbers");
  if (header.kind == 'U' || header.kind == 'S') {
    header.dtype = DType::string;
    const int64_t length = parse_size(code.substr(1));
    if (length == 0) fail("its strings have no length");
    header.item_size = byte_size(header.kind == 'U' ? DType::uint32 : DType::uint8, Ints{length});
    return;
  }
  const auto known = std::ranges::find(type_codes, code, &TypeCode::code);
  if (known == type_codes.end()) fail("its element type {} has no counterpart in ONNX", in_quotes(code));
  header.dtype = known->dtype;
  header.item_size = static_cast<size_t>(bit_width(header.dtype) / 8);
}

Header read_header(std::string_view file) {
  if (file.empty()) fail("it is empty");
  if (file.starts_with("PK")) fail("it is an .npz archive, not a single array");
  if (!file.starts_with(magic)) fail("it is not a NumPy .npy file");
  if (file.size() < 12) fail("it is truncated");
  if (file[6] < 1 || file[6] > 3) fail("its format version {} is unknown", int{file[6]});
  const size_t length_size = file[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[8], length_size);

  Header header;
  header.start = 8 + length_size + length;
  if (header.start > longest_npy_header) fail("its header is over the limit of {} bytes", longest_npy_header);
  if (header.start > file.size()) fail("it is truncated");
  const std::string_view dictionary = file.substr(8 + length_size, length);
  read_type(entry(dictionary, "descr"), header);
  header.fortran_order = entry(dictionary, "fortran_order").starts_with("True");
  for (const std::string& size : split_text(enclosed(entry(dictionary, "shape"), ')'), ", ")) {
    header.dims.push_back(parse_size(size));
  }
  check_rank(header.dims.size());
  header.data_size = byte_size(DType::uint8, Ints{element_count(header.dims), static_cast<int64_t>(header.item_size)});
  return header;
}

std::vector<std::byte> in_c_order(const Bytes& data, const Header& header) {
  const size_t rank = header.dims.size();
  std::vector<size_t> strides(rank, header.item_size);
  for (size_t axis = 1; axis < rank; ++axis)
    strides[axis] = strides[axis - 1] * static_cast<size_t>(header.dims[axis - 1]);
  std::vector<std::byte> result(data.size);
  Ints index(rank);
  for (size_t to = 0, from = 0; to < result.size(); to += header.item_size) {
    std::memcpy(&result[to], data.data + from, header.item_size);
    for (size_t axis = rank; axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < header.dims[axis]) break;
      from -= strides[axis] * static_cast<size_t>(index[axis]);
      index[axis] = 0;
    }
  }
  return result;
}

std::vector<std::byte> in_little_endian(const Bytes& data, const Header& header) {
  size_t unit = header.item_size;
  if (header.kind == 'c') unit /= 2;
  if (header.dtype == DType::string) unit = header.kind == 'U' ? 4 : 1;
  std::vector<std::byte> result(data.data, data.data + data.size);
  for (size_t at = 0; at < result.size(); at += unit) std::reverse(&result[at], &result[at] + unit);
  return result;
}

std::string utf8_of(std::string_view utf32) try {
  std::u32string points(utf32.size() / 4, 0);
  std::memcpy(points.data(), utf32.data(), utf32.size());
  return utf8::utf32to8(points);
} catch (const utf8::exception&) {
  fail("one of its strings is not Unicode");
}

std::u32string utf32_of(const std::string& text) { return utf8::utf8to32(utf8::replace_invalid(text)); }

Tensor strings_of(const Bytes& data, const Header& header) {
  std::vector<std::string> strings;
  for (size_t at = 0; at < data.size; at += header.item_size) {
    const std::string_view item = as_text(data).substr(at, header.item_size);
    std::string& text = strings.emplace_back(header.kind == 'U' ? utf8_of(item) : item);
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return Tensor::from_strings(header.dims, std::move(strings));
}

std::string header_for(std::string_view code, const Ints& dims) {
  std::string shape;
  for (const int64_t dim : dims) shape += fmt::format("{}, ", dim);
  std::string dictionary = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", code, shape);
  dictionary.append(63 - ((dictionary.size() + 10) % 64), ' ') += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(dictionary.size()),
                                       static_cast<char>(dictionary.size() >> 8U)};
  return std::string(magic) + version_and_length + dictionary;
}

NpyParts encode_strings(const Tensor& tensor) {
  size_t width = 1;
  for (const std::string& text : tensor.strings()) width = std::max(width, utf32_of(text).size());
  std::string elements;
  for (const std::string& text : tensor.strings()) {
    std::u32string points = utf32_of(text);
    points.resize(width);
    elements.append(reinterpret_cast<const char*>(points.data()), width * 4);
  }
  return {header_for(fmt::format("U{}", width), tensor.dims()), as_bytes(std::move(elements))};
}

}  // namespace

uint64_t npy_size(std::string_view beginning) {
  const Header header = read_header(beginning);
  return header.start + header.data_size;
}

Tensor decode_npy(const Bytes& file) {
  const Header header = read_header(as_text(file));
  if (file.size - header.start < header.data_size) {
    fail("it is truncated: {}{} takes {} bytes, but it has {}", dtype_name(header.dtype), list_text(header.dims),
         header.data_size, file.size - header.start);
  }
  Bytes data = part_of(file, as_text(file).substr(header.start, header.data_size));
  if (header.fortran_order) data = Bytes::owning(in_c_order(data, header));
  if (header.big_endian) data = Bytes::owning(in_little_endian(data, header));
  if (header.dtype == DType::string) return strings_of(data, header);
  return {header.dtype, header.dims, std::move(data)};
}

std::string npy_header(DType dtype, const Ints& dims) {
  const auto known = std::ranges::find(type_codes, dtype, &TypeCode::dtype);
  if (known == type_codes.end()) fail("NumPy has no array of {}", dtype_name(dtype));
  return header_for(known->code, dims);
}

NpyParts encode_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) return encode_strings(tensor);
  const auto known = std::ranges::find(type_codes, tensor.dtype(), &TypeCode::dtype);
  if (known != type_codes.end()) return {header_for(known->code, tensor.dims()), tensor.bytes()};
  return encode_npy(Tensor::from_floats(tensor.dims(), tensor.floats()));
}

}  // namespace onnxfit
