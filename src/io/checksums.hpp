#pragma once

#include <string>
#include <string_view>

// Tells whether a file is still as onnxfit wrote it. This guards against accidents, not against forgery.
namespace onnxfit {

/// The CRC-32, in eight hexadecimal digits.
std::string checksum(std::string_view bytes);

/// The checksum of a file that was just written. A large one also gets it into its modification time.
std::string record_checksum(const std::string& path);

/// A large file is not read while its modification time still shows the checksum.
bool has_checksum(const std::string& path, const std::string& expected);

}  // namespace onnxfit
