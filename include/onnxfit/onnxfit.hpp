#pragma once

#include <string>
#include <vector>

#include "onnxfit/array.hpp"
#include "onnxfit/error.hpp"
#include "onnxfit/options.hpp"
#include "onnxfit/pipeline.hpp"
#include "onnxfit/version.hpp"

// The commands, as functions. Models are paths. Bad input throws `Error`.
namespace onnxfit {

struct [[nodiscard]] Result {
  /// What exit status 0 means. If it is false, nothing was written.
  bool ok = false;
  /// What the command prints, for people and for programs.
  std::string text;
  std::string json;
};

Result check(const std::string& model, const Options& options);
Result fit(const std::string& model, const std::string& folder, const Options& options = {});
Result cut(const std::string& model, const std::string& folder, const std::vector<std::string>& start_nodes,
           const std::vector<std::string>& end_nodes, const Options& options = {});
/// `fitted` is a model or a folder.
Result verify(const std::string& original, const std::string& fitted, const Options& options = {});

/// The names of the built-in targets.
std::vector<std::string> targets();

}  // namespace onnxfit
