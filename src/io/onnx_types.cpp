#include "io/onnx_types.hpp"

#include <algorithm>
#include <optional>

#include "io/onnx_fields.hpp"
#include "io/tensor_reader.hpp"

namespace onnxfit {
namespace {

/// Exporters put these on sizes that have nothing to do with each other.
bool is_placeholder(std::string_view name) {
  return name.empty() || name == "?" || name == "*" || name == "-1" || name == "None";
}

Dim decode_dim(std::string_view message) {
  std::optional<Dim> dim;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == proto::Dimension::value && field.integer() >= 0) dim = Dim(field.integer());
    if (field.number == proto::Dimension::param && !is_placeholder(field.bytes())) {
      dim = Dim::named(std::string(field.bytes()));
    }
  }
  return dim ? *dim : Dim::unknown();
}

Shape decode_shape(std::string_view message) {
  Shape shape;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number != proto::Shape::dim) continue;
    shape.push_back(decode_dim(field.bytes()));
    check_rank(shape.size());
  }
  return shape;
}

/// Labels such as IMAGE and DATA_CHANNEL, for which `Type` has no place.
struct Denotations {
  std::string_view whole;
  /// Empty if no axis has one.
  std::vector<std::string_view> axes;

  explicit Denotations(std::string_view type) : whole(wire::find_bytes(type, proto::Type::denotation)) {
    const auto shape = wire::find_bytes(wire::find_bytes(type, proto::Type::tensor_type), proto::TensorType::shape);
    for (const wire::Field& field : wire::Fields(shape)) {
      if (field.number == proto::Shape::dim)
        axes.push_back(wire::find_bytes(field.bytes(), proto::Dimension::denotation));
    }
    if (std::ranges::all_of(axes, &std::string_view::empty)) axes.clear();
  }
};

void encode_shape(wire::Encoder& out, const Shape& shape, const Denotations& labels, const DimNamer& dim_name) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    out.message(proto::Shape::dim, [&] {
      if (shape[axis].is_static()) {
        out.integer(proto::Dimension::value, shape[axis].value());
      } else {
        out.bytes_unless_empty(proto::Dimension::param, dim_name(shape[axis]));
      }
      if (labels.axes.size() == shape.size()) out.bytes_unless_empty(proto::Dimension::denotation, labels.axes[axis]);
    });
  }
}

void encode_tensor_type(wire::Encoder& out, const Type& type, const Denotations& labels, const DimNamer& dim_name) {
  out.message(proto::Type::tensor_type, [&] {
    out.integer(proto::TensorType::elem_type, static_cast<int64_t>(type.dtype));
    if (type.shape) out.message(proto::TensorType::shape, [&] { encode_shape(out, *type.shape, labels, dim_name); });
  });
  out.bytes_unless_empty(proto::Type::denotation, labels.whole);
}

Type decode_type(std::string_view message) {
  Type type;
  for (const wire::Field& kind : wire::Fields(message)) {
    if (kind.number == proto::Type::denotation) continue;
    if (kind.number != proto::Type::tensor_type) return {.opaque = std::string(message)};
    for (const wire::Field& field : wire::Fields(kind.bytes())) {
      if (field.number == proto::TensorType::elem_type && field.integer() != 0) {
        type.dtype = dtype_from_onnx(field.integer());
      }
      if (field.number == proto::TensorType::shape) type.shape = decode_shape(field.bytes());
    }
  }
  return type;
}

}  // namespace

ValueInfo decode_value_info(std::string_view message) {
  ValueInfo info;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == proto::ValueInfo::name) {
      info.name = field.bytes();
    } else if (field.number == proto::ValueInfo::type) {
      info.type = decode_type(field.bytes());
      const Denotations labels(field.bytes());
      if (!labels.whole.empty() || !labels.axes.empty()) info.extra += field.raw;
    } else if (field.number != proto::ValueInfo::initializer_extra) {
      info.extra += field.raw;
    }
  }
  return info;
}

void encode_value_info(wire::Encoder& out, std::string_view name, const Type& type, std::string_view extra,
                       const DimNamer& dim_name) {
  out.bytes(proto::ValueInfo::name, name);
  if (!type.opaque.empty()) {
    out.bytes(proto::ValueInfo::type, type.opaque);
  } else if (type.dtype != DType::undefined) {
    const Denotations labels(wire::find_bytes(extra, proto::ValueInfo::type));
    out.message(proto::ValueInfo::type, [&] { encode_tensor_type(out, type, labels, dim_name); });
  }
  for (const wire::Field& field : wire::Fields(extra)) {
    if (field.number != proto::ValueInfo::type && field.number != proto::ValueInfo::initializer_extra)
      out.raw(field.raw);
  }
}

}  // namespace onnxfit
