#include "io/onnx_file.hpp"

#include <array>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/graph_reader.hpp"
#include "io/model_encoder.hpp"
#include "io/onnx_fields.hpp"
#include "io/wire.hpp"

namespace onnxfit {
namespace {

/// What people mistake for a model, told by its first bytes.
std::string other_format(std::string_view file) {
  struct Signature {
    size_t offset;
    std::string_view bytes;
    std::string_view format;
  };
  static constexpr std::array<Signature, 12> signatures{{
      {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or an .npz file"},
      {0, "\x1f\x8b", "a gzip archive"},
      {0, "\x93NUMPY", "a NumPy array"},
      {0, "\x89HDF", "an HDF5 file, such as a Keras model"},
      {0, "GGUF", "a GGUF model"},
      {0, "<!", "a web page"},
      {0, "<html", "a web page"},
      {0, "{", "JSON text"},
      {0, "ir_version", "protobuf text"},
      {4, "TFL3", "a TensorFlow Lite model"},
      {4, "ORTM", "ONNX Runtime's own .ort format"},
      {8, "{\"", "a safetensors file"},
  }};
  for (const auto& [offset, bytes, format] : signatures) {
    if (file.size() > offset && file.substr(offset).starts_with(bytes))
      return fmt::format(": it looks like {}", format);
  }
  return "";
}

struct Outline {
  FileModel model;
  std::optional<std::string_view> graph;
  std::vector<std::string_view> functions;
};

void add_model_field(const wire::Field& field, Outline& outline) {
  switch (field.number) {
    case proto::Model::ir_version:
      outline.model.ir_version = field.integer();
      break;
    case proto::Model::graph:
      if (outline.graph) fail("it holds more than one graph");
      outline.graph = field.bytes();
      break;
    case proto::Model::opset_import:
      add_opset(field.bytes(), outline.model.opsets);
      break;
    case proto::Model::functions:
      outline.functions.push_back(field.bytes());
      break;
    default:
      outline.model.extra += field.raw;
  }
}

Outline read_outline(std::string_view file, const std::string& subject) {
  if (file.empty()) fail("{} is empty", subject);
  // Every exporter starts with ir_version, a small number in field 1.
  const bool starts_well = file[0] == '\x08' && (file.size() < 2 || (file[1] > 0 && file[1] < 64));
  Outline outline;
  bool whole = true;
  try {
    for (const wire::Field& field : wire::Fields(file)) add_model_field(field, outline);
  } catch (const Error&) {
    whole = false;
  }
  if (whole && outline.graph && outline.model.ir_version > 0) {
    if (outline.model.opsets.empty() && outline.model.ir_version >= 3)
      fail("{} imports no opset; is it truncated?", subject);
    if (outline.model.opsets.empty()) outline.model.set_opset("", 1);
    return outline;
  }
  if (!starts_well) fail("{} is not an ONNX model{}", subject, other_format(file));
  if (whole) fail("{} has no graph: it is truncated, or not an ONNX model", subject);
  fail("{} is truncated or corrupt: its {} bytes are not a whole ONNX model", subject, file.size());
}

FileModel decode_model(const Bytes& file, const std::optional<std::string>& path, Strings* data_files = nullptr) {
  const std::string subject = path ? in_quotes(*path) : "the model";
  Outline outline = read_outline(as_text(file), subject);
  try {
    TensorReader tensors(file, path);
    read_graphs(*outline.graph, outline.functions, tensors, outline.model);
    if (data_files) *data_files = tensors.data_paths();
  } catch (const LimitError& error) {
    throw LimitError(fmt::format("{}: {}", subject, error.what()));
  } catch (const wire::Malformed& error) {
    fail("{} is corrupt: {}", subject, error.what());
  } catch (const Error& error) {
    fail("{}: {}", subject, error.what());
  }
  return std::move(outline.model);
}

void require_one_message(const wire::Encoder& message) {
  if (message.size() > largest_message) fail("the model takes {} bytes, over protobuf's limit of 2 GB", message.size());
}

void stream(const wire::Encoder& message, NewFile& file) {
  require_one_message(message);
  const std::string_view text = message.text();
  size_t done = 0;
  for (const auto& [position, elements] : message.holes()) {
    file.write(text.substr(done, position - done));
    file.write(elements);
    done = position;
  }
  file.write(text.substr(done));
}

}  // namespace

FileModel read_model(const std::string& path, Strings* data_files) {
  const Bytes file = map_file(path);
  refuse_lfs_pointer(file, path);
  return decode_model(file, path, data_files);
}

FileModel parse_model(Bytes bytes) {  // NOLINT(performance-unnecessary-value-param)
  return decode_model(bytes, std::nullopt);
}

FileModel parse_model(std::string bytes) { return parse_model(as_bytes(std::move(bytes))); }

uint64_t append_aligned(NewFile& data, const Tensor& tensor) {
  const size_t alignment = tensor.byte_size() >= (size_t{1} << 20U) ? 4096 : 64;
  data.write(std::string((alignment - (data.size() % alignment)) % alignment, '\0'));
  const uint64_t offset = data.size();
  data.write(tensor);
  return offset;
}

void write_model(const FileModel& model, const std::string& path, const WeightPlacement& placement) {
  NewFile file(path);
  stream(encode_model(model, placement), file);
  file.commit();
}

void write_model(const FileModel& model, const std::string& path) {
  NewFile file(path);
  const wire::Encoder whole = encode_model(model);
  if (whole.holes().empty() || whole.size() <= largest_message) {
    stream(whole, file);
  } else {
    NewFile data(path + ".data");
    const auto store = [&](const Tensor& tensor) { return append_aligned(data, tensor); };
    stream(encode_model(model, {.data_file = file_name_of(path) + ".data", .store = store}), file);
    data.commit();
  }
  file.commit();
}

std::string serialize_model(const FileModel& model) {
  const wire::Encoder message = encode_model(model);
  require_one_message(message);
  return message.filled();
}

}  // namespace onnxfit
