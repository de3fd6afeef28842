#include "platform/library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

const std::filesystem::path& own_folder() {
  static const char anchor = 0;
  static const std::filesystem::path folder = [] {
    Dl_info self{};
    dladdr(&anchor, &self);
    return std::filesystem::path(self.dli_fname).parent_path();
  }();
  return folder;
}

/// `name` in the folder of onnxfit's own library if it is there, else `name` for the loader to seek.
std::string locate(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const std::string beside = beside_library(name);
  return access(beside.c_str(), R_OK) == 0 ? beside : name;
}

}  // namespace

std::string beside_library(const std::string& name) { return own_folder() / name; }

void* load_symbol(const std::string& library, const char* symbol) {
  void* handle = dlopen(locate(library).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!handle) fail("cannot load {}: {}", in_quotes(library), printable(dlerror()));
  void* address = dlsym(handle, symbol);
  if (!address) fail("{} is not the expected library: it has no {}", in_quotes(library), symbol);
  return address;
}

}  // namespace onnxfit
