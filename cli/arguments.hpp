#pragma once

#include "onnxfit/options.hpp"

namespace onnxfit::cli {

using Words = std::vector<std::string>;

/// The command line as typed: the library's options, and what only the command has.
struct Arguments : Options {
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
  Words ops;
  int jobs = 0;
  std::string html;
  Words start_nodes;
  Words end_nodes;
  bool markdown = false;
  int repeat = 1;
};

/// Absent once help or the version has been printed. Throws `Error` for bad usage.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

}  // namespace onnxfit::cli
