#pragma once

#include <string>

namespace onnxfit {

/// The path of a file in the folder of onnxfit's own library.
std::string beside_library(const std::string& name);

/// Loads a shared library for the life of the process and returns one of its symbols.
/// A bare file name is sought beside onnxfit's own library first. Throws `Error` on failure.
void* load_symbol(const std::string& library, const char* symbol);

}  // namespace onnxfit
