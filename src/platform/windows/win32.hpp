#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "platform/path.hpp"

namespace onnxfit::win32 {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

/// Null for either of the values that stand for failure.
inline Handle own(HANDLE handle) { return {handle == INVALID_HANDLE_VALUE ? nullptr : handle, CloseHandle}; }

inline std::string last_failure() { return std::system_category().message(static_cast<int>(GetLastError())); }

inline std::wstring wide(std::string_view utf8) {
  std::wstring text(utf8.size(), 0);
  const auto size = static_cast<int>(utf8.size());
  text.resize(MultiByteToWideChar(CP_UTF8, 0, utf8.data(), size, text.data(), size));
  return text;
}

inline std::string narrow(std::wstring_view text) {
  std::string utf8(text.size() * 3, 0);
  utf8.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), utf8.data(),
                                  static_cast<int>(utf8.size()), nullptr, nullptr));
  return utf8;
}

}  // namespace onnxfit::win32
