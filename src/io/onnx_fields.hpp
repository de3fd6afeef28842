#pragma once

#include <cstdint>

/// The field numbers of onnx.proto that onnxfit interprets. Other fields pass through.
namespace onnxfit::proto {

struct Model {
  enum : uint32_t { ir_version = 1, graph = 7, opset_import = 8, functions = 25 };
};

struct Opset {
  enum : uint32_t { domain = 1, version = 2 };
};

struct Function {
  enum : uint32_t {
    name = 1,
    input = 4,
    output = 5,
    attribute = 6,
    node = 7,
    opset_import = 9,
    domain = 10,
    attribute_proto = 11,
    value_info = 12,
    overload = 13,
  };
};

struct Graph {
  enum : uint32_t {
    node = 1,
    name = 2,
    initializer = 5,
    input = 11,
    output = 12,
    value_info = 13,
    quantization_annotation = 14,
    sparse_initializer = 15,
  };
};

struct Node {
  enum : uint32_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7, overload = 8 };
};

struct Attribute {
  enum : uint32_t {
    name = 1,
    f = 2,
    i = 3,
    s = 4,
    t = 5,
    g = 6,
    floats = 7,
    ints = 8,
    strings = 9,
    type = 20,
    ref_attr_name = 21,
    sparse_tensor = 22,
  };

  /// AttributeType counts like the fields that hold the values, from `f` to `strings`.
  static constexpr int64_t type_of(uint32_t field) { return int64_t{field} - 1; }
};

struct ValueInfo {
  enum : uint32_t {
    name = 1,
    type = 2,
    /// Only in `Value::extra`, never in a file: an initializer's own passed-through fields.
    initializer_extra = 19000,
  };
};

struct Type {
  enum : uint32_t { tensor_type = 1, sequence_type = 4, map_type = 5, denotation = 6 };
};

struct TensorType {
  enum : uint32_t { elem_type = 1, shape = 2 };
};

struct Shape {
  enum : uint32_t { dim = 1 };
};

struct Dimension {
  enum : uint32_t { value = 1, param = 2, denotation = 3 };
};

struct Tensor {
  enum : uint32_t {
    dims = 1,
    data_type = 2,
    segment = 3,
    float_data = 4,
    int32_data = 5,
    string_data = 6,
    int64_data = 7,
    name = 8,
    raw_data = 9,
    double_data = 10,
    uint64_data = 11,
    external_data = 13,
    data_location = 14,
  };
};

struct SparseTensor {
  enum : uint32_t { values = 1, indices = 2, dims = 3 };
};

struct Annotation {
  enum : uint32_t { tensor_name = 1, entries = 2 };
};

struct Entry {
  enum : uint32_t { key = 1, value = 2 };
};

}  // namespace onnxfit::proto
