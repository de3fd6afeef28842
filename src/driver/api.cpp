#include "driver/commands.hpp"
#include "onnxfit/onnxfit.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace onnxfit {
namespace {

Result to_result(const Report& report) { return {report.succeeded(), report_text(report, {}), report_json(report)}; }

}  // namespace

const char* version() { return ONNXFIT_VERSION; }

Result check(const std::string& model, const Options& options) {
  const Report report = check_model({model}, Request(options), {options.target}).front();
  return {report.succeeded(), report_text(report, {}), checks_json({&report, 1})};
}

Result fit(const std::string& model, const std::string& folder, const Options& options) {
  return to_result(fit_model({model}, Request(options), folder));
}

Result cut(const std::string& model, const std::string& folder, const Strings& start_nodes, const Strings& end_nodes,
           const Options& options) {
  return to_result(cut_model({model}, {start_nodes, end_nodes}, Request(options), folder));
}

Result verify(const std::string& original, const std::string& fitted, const Options& options) {
  const Verification result = verify_model({original}, {fitted}, Request(options));
  return {result.status == Verification::Status::matches, verification_text(result, {}), verification_json(result)};
}

Strings targets() { return builtin_profile_names(); }

}  // namespace onnxfit
