#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.hpp"
#include "onnxfit/error.hpp"

/// Protobuf's wire format. Loading the protobuf library takes longer than most commands do, and
/// its parser would copy every weight.
namespace onnxfit::wire {

class Malformed : public Error {
 public:
  using Error::Error;
};

enum class Kind : uint8_t { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };

/// One field of a message. The accessors throw `Malformed` if it is of another kind.
struct Field {
  uint32_t number = 0;
  Kind kind = Kind::varint;
  /// The encoded value, without its tag and length.
  std::string_view payload;
  /// The whole field, for passing it through.
  std::string_view raw;

  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] float real() const;
  [[nodiscard]] std::string_view bytes() const;
  /// These take a repeated field, packed or not.
  void append_integers(Ints& values) const;
  [[nodiscard]] std::string_view fixed_values(size_t width) const;
};

/// The fields of a message, decoded as a loop reaches them.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) { ++*this; }

  [[nodiscard]] Fields begin() const { return *this; }
  [[nodiscard]] static std::nullptr_t end() { return nullptr; }
  bool operator==(std::nullptr_t) const { return field_.number == 0; }
  const Field& operator*() const { return field_; }
  Fields& operator++();

 private:
  std::string_view rest_;
  Field field_;
};

/// The last sized field of that number, or nothing.
std::string_view find_bytes(std::string_view message, uint32_t number);

/// Builds a message. The elements of large tensors are left as holes, to be filled on the way out.
class Encoder {
 public:
  struct Hole {
    size_t position;
    Tensor elements;
  };

  void integer(uint32_t number, int64_t value);
  void real(uint32_t number, float value);
  void bytes(uint32_t number, std::string_view value);
  void bytes_unless_empty(uint32_t number, std::string_view value);
  void hole(uint32_t number, const Tensor& elements);
  void raw(std::string_view fields) { text_ += fields; }

  /// A nested message of whatever `fill` adds.
  void message(uint32_t number, const std::function<void()>& fill);

  /// With all holes filled.
  [[nodiscard]] uint64_t size() const { return text_.size() + hole_bytes_; }
  [[nodiscard]] std::string filled() const;
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::vector<Hole>& holes() const { return holes_; }

 private:
  void tag(uint32_t number, Kind kind);

  std::string text_;
  std::vector<Hole> holes_;
  uint64_t hole_bytes_ = 0;
};

}  // namespace onnxfit::wire
