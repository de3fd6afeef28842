#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.hpp"

namespace onnxfit {

/// Turns the TensorProtos of one file into tensors that point into it, or into its external data.
class TensorReader {
 public:
  struct Initializer {
    std::string_view name;
    Tensor elements;
    /// The fields that onnxfit only passes through.
    std::string extra;
  };

  /// Without a path, external data is an error.
  TensorReader(Bytes file, std::optional<std::string> path);

  Initializer read(std::string_view message);
  /// A SparseTensorProto. It becomes dense when someone asks for its elements.
  Initializer read_sparse(std::string_view message);

  /// Tells where parsing stands. Now and then the file's pages are given back, because the system
  /// maps the weights around each header that is read.
  void reached(std::string_view part);

  /// The external data files that were read so far.
  [[nodiscard]] const std::vector<std::string>& data_paths() const { return data_paths_; }

 private:
  struct Parts;
  Tensor elements_of(Parts& parts);
  Bytes external_bytes(const Parts& parts, size_t size);

  Bytes file_;
  std::optional<std::string> path_;
  std::map<std::string, Bytes, std::less<>> data_files_;
  std::vector<std::string> data_paths_;
  const char* last_release_;
};

/// Throws `LimitError` above `limits::rank`.
void check_rank(size_t rank);
/// Throws `Error` if the file is only Git LFS's stand-in for the real one.
void refuse_lfs_pointer(const Bytes& file, const std::string& path);

}  // namespace onnxfit
