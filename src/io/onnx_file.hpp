#pragma once

#include <string>
#include <string_view>

#include "ir/model.hpp"

namespace onnxfit {

class NewFile;
struct WeightPlacement;

/// Maps a model file and its external data; no weight is read. The result is *as written*:
/// sorted, with nothing lost. Throws `Error` naming the cause for anything but a sound model.
/// `data_files` receives the paths of the external data.
FileModel read_model(const std::string& path, Strings* data_files = nullptr);
/// The same from memory. External data is an error.
FileModel parse_model(Bytes bytes);
FileModel parse_model(std::string bytes);

/// Streams a model *as written* to a file, computing lazy weights one at a time. Large weights go
/// to "<path>.data" when the file would pass protobuf's 2 GB.
void write_model(const FileModel& model, const std::string& path);
/// The same, with large weights where the caller puts them.
void write_model(const FileModel& model, const std::string& path, const WeightPlacement& placement);
/// Adds a tensor to a file of external data, aligned so that a runtime can map it. Returns its offset.
uint64_t append_aligned(NewFile& data, const Tensor& tensor);
/// A model as written, in memory. Throws `Error` above 2 GB.
std::string serialize_model(const FileModel& model);

}  // namespace onnxfit
