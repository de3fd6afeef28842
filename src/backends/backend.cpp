#include "backends/backend.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "target/profile.hpp"

namespace onnxfit {

Backend backend_for(const Target& target) {
  const std::string& name = target.profile().backend;
  if (name.empty()) return {};
  const std::map<std::string, Backend (*)()> backends = {{"finn", finn_backend}, {"mlpack", mlpack_backend}};
  if (const auto found = backends.find(name); found != backends.end()) return found->second();
  Strings known;
  for (const auto& backend : backends) known.push_back(backend.first);
  fail("target {} names the back end {}, but onnxfit has only {}", in_quotes(target.name()), in_quotes(name),
       quoted_list(known));
}

}  // namespace onnxfit
