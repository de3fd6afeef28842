#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "io/wire.hpp"
#include "ir/value.hpp"

// TypeProto and ValueInfoProto, in both directions.
namespace onnxfit {

struct ValueInfo {
  std::string_view name;
  Type type;
  /// See `Value::extra`. It also keeps a TypeProto that has denotations.
  std::string extra;
};
ValueInfo decode_value_info(std::string_view message);

/// The dim_param of a dynamic size; empty for none.
using DimNamer = std::function<std::string(const Dim&)>;

/// Writes the fields of a ValueInfoProto.
void encode_value_info(wire::Encoder& out, std::string_view name, const Type& type, std::string_view extra,
                       const DimNamer& dim_name);

}  // namespace onnxfit
