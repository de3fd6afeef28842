#include "base/library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

/// `name` in the folder of onnxfit's own library if it is there, else `name` for the loader to seek.
std::string locate(const std::string& name) {
  static const char anchor = 0;
  Dl_info self{};
  if (name.find('/') != std::string::npos || dladdr(&anchor, &self) == 0) return name;
  const std::string_view own_path = self.dli_fname;
  const std::string beside = std::string(own_path.substr(0, own_path.rfind('/') + 1)) + name;
  return access(beside.c_str(), R_OK) == 0 ? beside : name;
}

}  // namespace

void* load_symbol(const std::string& library, const char* symbol) {
  void* handle = dlopen(locate(library).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!handle) fail("cannot load {}: {}", in_quotes(library), printable(dlerror()));
  void* address = dlsym(handle, symbol);
  if (!address) fail("{} is not the expected library: it has no {}", in_quotes(library), symbol);
  return address;
}

}  // namespace onnxfit
