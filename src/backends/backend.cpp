#include "backends/backend.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "target/profile.hpp"

namespace onnxfit {

Bytes bytes_of(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return Bytes::owning({bytes.begin(), bytes.end()});
}

Backend backend_for(const Target& target) {
  const std::string& name = target.profile().backend;
  if (name.empty()) return {};
  if (name == "finn") return finn_backend();
  if (name == "mlpack") return mlpack_backend();
  fail("target {} names the back end {}, but onnxfit has only 'finn' and 'mlpack'", in_quotes(target.name()),
       in_quotes(name));
}

}  // namespace onnxfit
