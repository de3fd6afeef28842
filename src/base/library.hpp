#pragma once

#include <string>

namespace onnxfit {

/// Loads a shared library for the life of the process and returns one of its symbols.
/// A bare file name is sought beside onnxfit's own library first. Throws `Error` on failure.
void* load_symbol(const std::string& library, const char* symbol);

}  // namespace onnxfit
