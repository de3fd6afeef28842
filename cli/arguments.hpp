#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace onnxfit::cli {

using Words = std::vector<std::string>;

/// The command line as typed. Each command declares the flags that it takes in arguments.cpp.
struct Arguments {
  /// Without the program's name.
  Words typed;
  std::string command;
  /// Models, a result folder or a target's name, as the command defines.
  Words operands;
  std::string output;
  bool json = false;
  bool quiet = false;
  bool verbose = false;

  Words targets;
  Words deny;
  Words allow;
  std::optional<int> opset;
  std::optional<int> max_rank;
  std::optional<bool> host_fallback;

  Words shapes;
  Words dims;
  Words values;
  Words inputs;

  bool approximate = false;
  std::string precision;
  bool maximal_cut = false;
  std::optional<int> max_device_stages;
  std::string boundary_layout = "nchw";
  bool no_verify = false;
  std::optional<double> tolerance;

  /// The user's compiler, from --confirm or --command.
  std::optional<std::string> checker;
  std::optional<double> timeout;
  std::optional<int> max_rounds;
  std::string python;
  Words ops;
  int jobs = 0;

  std::string html;
  Words start_nodes;
  Words end_nodes;
  bool markdown = false;

  int repeat = 1;
  int threads = 0;
  std::string provider;
  std::string ort_library;
  std::string provider_library;
  Words provider_options;
};

/// Absent once help or the version has been printed. Throws `Error` for bad usage.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

}  // namespace onnxfit::cli
