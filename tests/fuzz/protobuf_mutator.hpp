#pragma once

#include <array>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "io/wire.hpp"
#include "ir/schema.hpp"

namespace onnxfit::fuzz {

/// Changes one field at any depth and fixes the lengths around it. Nearly all changes of plain bytes
/// break the encoding, and never reach shape inference.
class ProtobufMutator {
 public:
  explicit ProtobufMutator(unsigned seed) : random_(seed) {}

  std::string mutate(std::string_view message) {
    const std::vector<wire::Field> fields = fields_of(message);
    if (fields.empty()) return mutate_bytes(message);
    // Long fields hold more to change.
    std::vector<double> weights;
    for (const wire::Field& field : fields) weights.push_back(static_cast<double>(field.raw.size()));
    const wire::Field& chosen = fields[std::discrete_distribution<size_t>(weights.begin(), weights.end())(random_)];
    wire::Encoder out;
    for (const wire::Field& field : fields) {
      if (&field != &chosen) {
        out.raw(field.raw);
      } else if (one_in(12)) {
        for (size_t copies = 2 * below(2); copies > 0; --copies) out.raw(field.raw);
      } else if (field.kind == wire::Kind::varint) {
        out.integer(field.number, integer());
      } else if (field.kind == wire::Kind::sized) {
        out.bytes(field.number, mutate(field.payload));
      } else {
        out.real(field.number, static_cast<float>(integer()) / static_cast<float>(integer()));
      }
    }
    return out.filled();
  }

 private:
  /// Empty for what is no message.
  static std::vector<wire::Field> fields_of(std::string_view message) {
    std::vector<wire::Field> fields;
    try {
      for (const wire::Field& field : wire::Fields(message)) fields.push_back(field);
    } catch (const wire::Malformed&) {
      fields.clear();
    }
    return fields;
  }

  std::string mutate_bytes(std::string_view old) {
    if (newest_schema(OpId::intern(old))) return all_schemas()[below(all_schemas().size())].op.name();
    std::string bytes(old);
    if (bytes.empty() || (bytes.size() % 4 != 0 && one_in(3))) return bytes.empty() ? "x" : "";
    const size_t width = bytes.size() % 8 == 0 ? 8 : 1;
    const int64_t number = integer();
    std::memcpy(&bytes[below(bytes.size() / width) * width], &number, width);
    return bytes;
  }

  int64_t integer() {
    constexpr std::array<int64_t, 7> extremes = {INT64_MIN,         INT64_MAX, INT32_MAX, int64_t{1} << 32U,
                                                 int64_t{1} << 62U, -100,      4096};
    if (one_in(4)) return extremes.at(below(extremes.size()));
    return static_cast<int64_t>(below(one_in(4) ? 30 : 8)) - 2;
  }

  size_t below(size_t end) { return random_() % end; }
  bool one_in(size_t count) { return below(count) == 0; }

  std::minstd_rand random_;
};

}  // namespace onnxfit::fuzz
