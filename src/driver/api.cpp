#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/check.hpp"
#include "driver/commands.hpp"
#include "onnxfit/onnxfit.hpp"
#include "report/json.hpp"
#include "report/text.hpp"
#include "runtime/pipeline_arrays.hpp"

namespace onnxfit {
namespace {

Pins to_pins(const Options& options) {
  Pins pins{options.shapes, options.dims};
  for (const auto& [name, numbers] : options.values) pins.values[name].assign(numbers.begin(), numbers.end());
  for (const auto& [name, tensor] : to_tensors(options.value_arrays)) {
    if (!is_arithmetic(tensor.dtype())) fail("the value of {} must be an array of numbers", in_quotes(name));
    if (!pins.values.emplace(name, pinned_numbers(tensor)).second) fail("{} is given two values", in_quotes(name));
  }
  return pins;
}

Request to_request(const Options& options) {
  return {.target = options.target,
          .overrides = {options.deny, options.allow, options.opset, options.max_rank, options.host_fallback},
          .pins = to_pins(options),
          .samples = {.arrays = to_tensors(options.inputs)},
          .approximate = options.approximate,
          .maximal_cut = options.maximal_cut,
          .max_device_stages = options.max_device_stages,
          .boundary_layout = parse_layout(options.boundary_layout),
          .precision = parse_precision(options.precision),
          .verify = options.verify,
          .tolerance = options.tolerance,
          .runtime = options.runtime};
}

Result to_result(const Report& report) { return {report.succeeded(), report_text(report, {}), report_json(report)}; }

}  // namespace

const char* version() { return ONNXFIT_VERSION; }

Result check(const std::string& model, const Options& options) {
  const Report report = Checker({model}, to_request(options)).check({options.target}).front();
  return {report.succeeded(), report_text(report, {}), checks_json({&report, 1})};
}

Result fit(const std::string& model, const std::string& folder, const Options& options) {
  return to_result(fit_model({model}, to_request(options), folder));
}

Result cut(const std::string& model, const std::string& folder, const Strings& start_nodes, const Strings& end_nodes,
           const Options& options) {
  return to_result(cut_model({model}, {start_nodes, end_nodes}, to_request(options), folder));
}

Result verify(const std::string& original, const std::string& fitted, const Options& options) {
  const Verification result = verify_model({original}, {fitted}, to_request(options));
  return {result.status == Verification::Status::matches, verification_text(result, {}), verification_json(result)};
}

Strings targets() { return builtin_profile_names(); }

}  // namespace onnxfit
