#include "platform/library.hpp"

#include <dlfcn.h>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit {

Path beside_library(const std::string& name) {
  static const char anchor = 0;
  Dl_info self{};
  dladdr(&anchor, &self);
  return Path(self.dli_fname).parent_path() / name;
}

std::string library_file_name(const std::string& name, int version) {
  const std::string number = version == 0 ? "" : fmt::format(".{}", version);
#ifdef __APPLE__
  return "lib" + name + number + ".dylib";
#else
  return "lib" + name + ".so" + number;
#endif
}

void* load_symbol(const Path& library, const char* symbol) {
  const bool is_beside = !library.has_parent_path() && path_exists(beside_library(library));
  void* handle = dlopen((is_beside ? beside_library(library) : library).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!handle) fail("cannot load {}: {}", in_quotes(library.text()), printable(dlerror()));
  void* address = dlsym(handle, symbol);
  if (!address) fail("{} is not the expected library: it has no {}", in_quotes(library.text()), symbol);
  return address;
}

}  // namespace onnxfit
