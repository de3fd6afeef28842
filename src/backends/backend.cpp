#include "backends/backend.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "target/profile.hpp"

namespace onnxfit {

Backend backend_for(const Target& target) {
  const std::string& name = target.profile().backend;
  if (name.empty()) return {};
  if (name == "finn") return finn_backend();
  if (name == "mlpack") return mlpack_backend();
  fail("target {} names the back end {}, but onnxfit has only 'finn' and 'mlpack'", in_quotes(target.name()),
       in_quotes(name));
}

}  // namespace onnxfit
