#include "runtime/providers.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "runtime/services.hpp"

namespace onnxfit {

DeviceRuntime runtime_for(const Plan& plan, const PipelineOptions& chosen) {
  const std::string wanted = short_provider_name(chosen.provider);
  if (wanted.empty()) return chosen.provider_library.empty() ? DeviceRuntime() : plan.runtime;
  if (wanted == short_provider_name(plan.runtime.provider)) return plan.runtime;
  return builtin_runtime(wanted, plan.target);
}

SessionOptions device_session_options(const DeviceRuntime& runtime, const PipelineOptions& chosen) {
  SessionOptions options{.optimize = true,
                         .threads = chosen.threads,
                         .provider = chosen.provider.empty() ? runtime.provider : chosen.provider,
                         .library = chosen.ort_library,
                         .provider_library = chosen.provider_library,
                         .provider_options = chosen.provider_options};
  if (is_cpu_provider(options.provider) && !(chosen.provider_library.empty() && chosen.provider_options.empty())) {
    fail("a provider's library and options need --provider NAME, other than the CPU");
  }
  options.provider_options.insert(runtime.options.begin(), runtime.options.end());
  options.emulator_options = runtime.emulator_options;
  return options;
}

std::string left_to_cpu_text(const Strings& nodes) {
  constexpr size_t most = 4;
  const std::string named = join(std::span(nodes).first(std::min(most, nodes.size())), ", ");
  return fmt::format("left {} to the CPU: {}{}", count_of(nodes.size(), "node"), named,
                     nodes.size() > most ? fmt::format(" and {} more", nodes.size() - most) : "");
}

}  // namespace onnxfit
