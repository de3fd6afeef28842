#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "onnxfit/array.hpp"
#include "onnxfit/error.hpp"
#include "onnxfit/pipeline.hpp"
#include "onnxfit/version.hpp"

// The commands, as functions. Models are paths. Bad input throws `Error`.
namespace onnxfit {

/// Most fields are the command line's flag of the same name.
struct Options {
  /// NAME, NAME@VERSION or a TOML file; empty for all of ONNX.
  std::string target;
  std::vector<std::string> deny;
  std::vector<std::string> allow;
  std::optional<int> opset;
  std::optional<int> max_rank;
  std::optional<bool> host_fallback;

  std::map<std::string, std::vector<int64_t>> shapes;
  std::map<std::string, int64_t> dims;
  std::map<std::string, std::vector<double>> values;
  /// Sample data.
  Arrays inputs;

  bool approximate = false;
  bool maximal_cut = false;
  std::optional<int> max_device_stages;
  std::string boundary_layout = "nchw";
  bool verify = true;
  std::optional<double> tolerance;

  /// More `values`, as arrays of any number type: a double cannot hold every 64-bit integer.
  Arrays value_arrays;
  /// For `verify`: the provider that runs the device stages.
  PipelineOptions runtime;
  /// The device's arithmetic: "float32" or "float16". Empty for what the profile says.
  std::string precision;
};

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
