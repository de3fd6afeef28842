#pragma once

#include <string>

#include "platform/path.hpp"

namespace onnxfit {

/// The path of a file in the folder of onnxfit's own library.
Path beside_library(const std::string& name);
/// "libname.so" or "libname.so.1", or what this system calls such a file.
std::string library_file_name(const std::string& name, int version = 0);

/// Loads a shared library for the life of the process and returns one of its symbols.
/// A bare file name is sought beside onnxfit's own library first. Throws `Error` on failure.
void* load_symbol(const Path& library, const char* symbol);

}  // namespace onnxfit
