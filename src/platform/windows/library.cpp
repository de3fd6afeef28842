#include "platform/library.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "platform/windows/win32.hpp"

namespace onnxfit {

Path beside_library(const std::string& name) {
  static const wchar_t anchor = 0;
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT, &anchor,
                     &self);
  constexpr DWORD longest_path = 32768;
  std::wstring file(longest_path, 0);
  file.resize(GetModuleFileNameW(self, file.data(), longest_path));
  return Path(fs::path(file).parent_path()) / name;
}

std::string library_file_name(const std::string& name, int /*version*/) { return name + ".dll"; }

void* load_symbol(const Path& library, const char* symbol) {
  // Windows would look in the working directory, and it has an old onnxruntime.dll of its own.
  fs::path file = fs::absolute(library.has_parent_path() ? library : beside_library(library));
  HMODULE module = LoadLibraryExW(file.make_preferred().c_str(), nullptr,
                                  LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (!module) {
    const std::string cause = win32::last_failure();
    fail("cannot load {}: {}", in_quotes(library.text()), printable(cause));
  }
  void* address = reinterpret_cast<void*>(GetProcAddress(module, symbol));
  if (!address) fail("{} is not the expected library: it has no {}", in_quotes(library.text()), symbol);
  return address;
}

}  // namespace onnxfit
