#include "driver/commands.hpp"

#include "bindings.hpp"
#include "driver/check.hpp"
#include "driver/parse_arguments.hpp"
#include "io/files.hpp"
#include "report/catalog.hpp"
#include "report/json.hpp"
#include "report/text.hpp"
#include "runtime/pipeline_arrays.hpp"

namespace onnxfit::python {
namespace {

/// A result's JSON and its text.
using Rendered = std::pair<std::string, std::string>;

Rendered render(const Report& report) { return {report_json(report), report_text(report, {})}; }

/// A path, or a model's bytes.
Source to_source(nb::handle model) {
  if (!nb::isinstance<nb::bytes>(model)) return {nb::cast<std::string>(model)};
  const auto bytes = nb::borrow<nb::bytes>(model);
  return {"", as_bytes(std::string(bytes.c_str(), bytes.size()))};
}

/// From `_options.Request`.
Request to_request(nb::handle given) {
  const auto read = [&]<typename Field>(const char* name, Field& field) { field = nb::cast<Field>(given.attr(name)); };
  Request request;
  read("target", request.target);
  read("deny", request.overrides.deny);
  read("allow", request.overrides.allow);
  read("opset", request.overrides.opset);
  read("max_rank", request.overrides.max_rank);
  read("host_fallback", request.overrides.host_fallback);
  read("shapes", request.pins.shapes);
  read("dims", request.pins.dims);
  // Numbers cross as text, which keeps all 64 bits of an integer.
  request.pins.values = parse_pins({}, {}, nb::cast<Strings>(given.attr("values_text"))).values;
  for (const auto& [name, numbers] : nb::cast<std::map<std::string, std::string>>(given.attr("values"))) {
    request.pins.values[name] = parse_pins({}, {}, {"values=" + numbers}).values.at("values");
  }
  read("input_files", request.samples.files);
  read("approximate", request.approximate);
  read("maximal_cut", request.maximal_cut);
  read("max_device_stages", request.max_device_stages);
  read("confirm", request.confirm);
  read("python", request.python);
  request.runtime = to_pipeline_options(given.attr("runtime"));
  read("timeout", request.timeout);
  read("max_rounds", request.max_rounds);
  read("verify", request.verify);
  read("tolerance", request.tolerance);
  request.samples.arrays = to_tensors(from_python(given.attr("input_arrays")));
  request.boundary_layout = parse_layout(nb::cast<std::string>(given.attr("boundary_layout")));
  request.precision = parse_precision(nb::cast<std::string>(given.attr("precision")));
  return request;
}

std::pair<std::vector<Rendered>, std::string> check_targets(const Source& source, const Strings& specs,
                                                            const Request& request, const std::string& page) {
  const std::vector<Report> reports = Checker(source, request).check(specs, page);
  std::vector<Rendered> rendered;
  for (const Report& report : reports) rendered.push_back(render(report));
  return {rendered, overview_text(reports, {})};
}

}  // namespace

void bind_commands(nb::module_& module) {
  module.def("check", [](nb::handle model, const Strings& specs, nb::handle request, const std::string& page) {
    return released(
        [&, source = to_source(model), r = to_request(request)] { return check_targets(source, specs, r, page); });
  });
  module.def("fit", [](nb::handle model, const std::string& folder, nb::handle request) {
    return released(
        [&, source = to_source(model), r = to_request(request)] { return render(fit_model(source, r, folder)); });
  });
  module.def("cut", [](nb::handle model, const std::string& folder, Strings start, Strings end, nb::handle request) {
    const CutPoints points{std::move(start), std::move(end)};
    return released([&, source = to_source(model), r = to_request(request)] {
      return render(cut_model(source, points, r, folder));
    });
  });
  module.def("verify", [](nb::handle original, nb::handle fitted, nb::handle request) {
    return released([a = to_source(original), b = to_source(fitted), r = to_request(request)] {
      const Verification result = verify_model(a, b, r);
      return Rendered(verification_json(result), verification_text(result, {}));
    });
  });
  module.def("target", [](const std::string& spec) {
    const Target target = Target::load(spec);
    return Rendered(targets_json({&target, 1}), target_text(target, {}));
  });
  module.def("target_names", builtin_profile_names);
  module.def("parse_pins", [](const Strings& shapes, const Strings& dims) {
    const Pins pins = parse_pins(shapes, dims, {});
    return nb::make_tuple(pins.shapes, pins.dims);
  });
}

}  // namespace onnxfit::python
