#include "io/wire.hpp"

#include <bit>
#include <cstring>

#include "io/files.hpp"

namespace onnxfit::wire {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are used as they lie in the file");

constexpr uint64_t highest_field_number = (1U << 29U) - 1;

std::string_view take(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) throw Malformed("a field runs past the end of its message");
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (size_t i = 0; i < rest.size() && i < 10; ++i) {
    const auto byte = static_cast<uint8_t>(rest[i]);
    value |= static_cast<uint64_t>(byte & 0x7FU) << (7 * i);
    if (byte < 0x80) {
      rest.remove_prefix(i + 1);
      return value;
    }
  }
  throw Malformed("a number does not end");
}

void put_varint(std::string& text, uint64_t value) {
  for (; value >= 0x80; value >>= 7U) text += static_cast<char>(value | 0x80U);
  text += static_cast<char>(value);
}

void expect(bool right_kind) {
  if (!right_kind) throw Malformed("a field has the wrong kind of value");
}

}  // namespace

int64_t Field::integer() const {
  expect(kind == Kind::varint);
  std::string_view rest = payload;
  return static_cast<int64_t>(take_varint(rest));
}

float Field::real() const {
  expect(kind == Kind::fixed32);
  float value = 0;
  std::memcpy(&value, payload.data(), sizeof value);
  return value;
}

std::string_view Field::bytes() const {
  expect(kind == Kind::sized);
  return payload;
}

void Field::append_integers(Ints& values) const {
  expect(kind == Kind::varint || kind == Kind::sized);
  for (std::string_view rest = payload; !rest.empty();) values.push_back(static_cast<int64_t>(take_varint(rest)));
}

std::string_view Field::fixed_values(size_t width) const {
  expect(kind != Kind::varint && payload.size() % width == 0);
  return payload;
}

Fields& Fields::operator++() {
  field_.number = 0;
  if (rest_.empty()) return *this;
  const std::string_view start = rest_;
  const uint64_t tag = take_varint(rest_);
  if (tag >> 3U == 0 || tag >> 3U > highest_field_number) throw Malformed("a field has an invalid number");
  field_.kind = static_cast<Kind>(tag & 7U);
  switch (field_.kind) {
    case Kind::varint:
      field_.payload = rest_;
      take_varint(rest_);
      field_.payload.remove_suffix(rest_.size());
      break;
    case Kind::fixed64:
      field_.payload = take(rest_, 8);
      break;
    case Kind::fixed32:
      field_.payload = take(rest_, 4);
      break;
    case Kind::sized:
      field_.payload = take(rest_, take_varint(rest_));
      break;
    default:
      expect(false);
  }
  field_.number = static_cast<uint32_t>(tag >> 3U);
  field_.raw = start.substr(0, start.size() - rest_.size());
  return *this;
}

std::string_view find_bytes(std::string_view message, uint32_t number) {
  std::string_view found;
  for (const Field& field : Fields(message)) {
    if (field.number == number) found = field.bytes();
  }
  return found;
}

void Encoder::tag(uint32_t number, Kind kind) { put_varint(text_, (number << 3U) | static_cast<uint32_t>(kind)); }

void Encoder::integer(uint32_t number, int64_t value) {
  tag(number, Kind::varint);
  put_varint(text_, static_cast<uint64_t>(value));
}

void Encoder::real(uint32_t number, float value) {
  tag(number, Kind::fixed32);
  text_.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void Encoder::bytes(uint32_t number, std::string_view value) {
  tag(number, Kind::sized);
  put_varint(text_, value.size());
  text_ += value;
}

void Encoder::bytes_unless_empty(uint32_t number, std::string_view value) {
  if (!value.empty()) bytes(number, value);
}

void Encoder::hole(uint32_t number, const Tensor& elements) {
  tag(number, Kind::sized);
  put_varint(text_, elements.byte_size());
  holes_.push_back({text_.size(), elements});
  hole_bytes_ += elements.byte_size();
}

void Encoder::message(uint32_t number, const std::function<void()>& fill) {
  tag(number, Kind::sized);
  const size_t start = text_.size();
  const size_t earlier_holes = holes_.size();
  const uint64_t earlier_size = size();
  fill();
  std::string length;
  put_varint(length, size() - earlier_size);
  text_.insert(start, length);
  for (Hole& hole : std::span(holes_).subspan(earlier_holes)) hole.position += length.size();
}

std::string Encoder::filled() const {
  std::string result;
  result.reserve(size());
  size_t done = 0;
  for (const Hole& hole : holes_) {
    result.append(text_, done, hole.position - done);
    result += as_text(hole.elements.bytes());
    done = hole.position;
  }
  result.append(text_, done);
  return result;
}

}  // namespace onnxfit::wire
