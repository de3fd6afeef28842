#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "io/files.hpp"
#include "runtime/session_api.hpp"

namespace onnxfit::ort {
namespace {

Bytes aligned_bytes(const Tensor& tensor) {
  Bytes bytes = tensor.bytes();
  const auto alignment = static_cast<uintptr_t>(std::clamp(bit_width(tensor.dtype()) / 8, 1, 8));
  if (reinterpret_cast<uintptr_t>(bytes.data) % alignment == 0) return bytes;
  Bytes copy = Bytes::owning({bytes.data, bytes.data + bytes.size});
  bytes.release_pages();
  return copy;
}

std::vector<std::string> strings_of(const Runtime& runtime, const OrtValue& value, size_t count) {
  std::vector<std::string> strings(count);
  for (size_t i = 0; i < count; ++i) {
    strings[i].resize(runtime.get<size_t>(runtime.api->GetStringTensorElementLength, &value, i));
    runtime.check(runtime.api->GetStringTensorElement(&value, strings[i].size(), i, strings[i].data()));
  }
  return strings;
}

Tensor tensor_of(const Runtime& runtime, Owned<OrtValue> value) {
  const OrtApi& api = *runtime.api;
  const auto info = runtime.make(api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, value.get());
  const DType dtype = dtype_from_onnx(runtime.get<ONNXTensorElementDataType>(api.GetTensorElementType, info.get()));
  Ints dims(runtime.get<size_t>(api.GetDimensionsCount, info.get()));
  runtime.check(api.GetDimensions(info.get(), dims.data(), dims.size()));
  if (dtype == DType::string) {
    return Tensor::from_strings(dims, strings_of(runtime, *value, static_cast<size_t>(element_count(dims))));
  }
  const auto* data = static_cast<const std::byte*>(runtime.get<void*>(api.GetTensorMutableData, value.get()));
  Bytes bytes{std::shared_ptr<OrtValue>(std::move(value)), data, byte_size(dtype, dims)};
  return {dtype, std::move(dims), std::move(bytes)};
}

ONNXType kind_of(const Runtime& runtime, const OrtValue& value) {
  return runtime.get<ONNXType>(runtime.api->GetValueType, &value);
}

/// A sequence's element, or a map's keys (0) or values (1).
Owned<OrtValue> member(const Runtime& runtime, const OrtValue& value, size_t index) {
  return runtime.make(runtime.api->ReleaseValue, runtime.api->GetValue, &value, static_cast<int>(index),
                      runtime.allocator);
}

/// ZipMap gives every row the same keys.
void add_maps(const Runtime& runtime, const std::string& name, const OrtValue& maps, size_t count,
              NamedTensors& results) {
  std::string rows;
  Tensor row;
  for (size_t i = 0; i < count; ++i) {
    const Owned<OrtValue> map = member(runtime, maps, i);
    if (i == 0) results.emplace(name + ".keys", tensor_of(runtime, member(runtime, *map, 0)));
    row = tensor_of(runtime, member(runtime, *map, 1));
    rows += as_text(row.bytes());
  }
  results[name] = Tensor(row.dtype(), {static_cast<int64_t>(count), row.size()}, as_bytes(std::move(rows)));
}

void add_sequence(const Runtime& runtime, const std::string& name, const OrtValue& sequence, NamedTensors& results) {
  const auto count = runtime.get<size_t>(runtime.api->GetValueCount, &sequence);
  if (count > 0 && kind_of(runtime, *member(runtime, sequence, 0)) == ONNX_TYPE_MAP) {
    add_maps(runtime, name, sequence, count, results);
    return;
  }
  results[name] = Tensor::scalar(DType::int64, static_cast<double>(count));
  for (size_t i = 0; i < count; ++i) {
    add_result(runtime, fmt::format("{}.{}", name, i), member(runtime, sequence, i), results);
  }
}

}  // namespace

Feed::Feed(const Runtime& runtime, const Tensor& tensor) {
  const OrtApi& api = *runtime.api;
  const Ints& dims = tensor.dims();
  const auto type = static_cast<ONNXTensorElementDataType>(tensor.dtype());
  if (tensor.dtype() == DType::string) {
    value =
        runtime.make(api.ReleaseValue, api.CreateTensorAsOrtValue, runtime.allocator, dims.data(), dims.size(), type);
    std::vector<const char*> texts;
    for (const std::string& text : tensor.strings()) texts.push_back(text.c_str());
    runtime.check(api.FillStringTensor(value.get(), texts.data(), texts.size()));
    return;
  }
  bytes = aligned_bytes(tensor);
  // ONNX Runtime never writes to an input.
  value = runtime.make(api.ReleaseValue, api.CreateTensorWithDataAsOrtValue, runtime.cpu_memory,
                       const_cast<std::byte*>(bytes.data), bytes.size, dims.data(), dims.size(), type);
}

void add_result(const Runtime& runtime, const std::string& name, Owned<OrtValue> value, NamedTensors& results) {
  if (!value || runtime.get<int>(runtime.api->HasValue, value.get()) == 0) {
    results[name] = Tensor();
  } else if (kind_of(runtime, *value) == ONNX_TYPE_SEQUENCE) {
    add_sequence(runtime, name, *value, results);
  } else if (kind_of(runtime, *value) == ONNX_TYPE_MAP) {
    results.emplace(name + ".keys", tensor_of(runtime, member(runtime, *value, 0)));
    results[name] = tensor_of(runtime, member(runtime, *value, 1));
  } else {
    results[name] = tensor_of(runtime, std::move(value));
  }
}

}  // namespace onnxfit::ort
