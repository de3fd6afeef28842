#include "driver/commands.hpp"

#include "base/text.hpp"
#include "bindings.hpp"
#include "driver/parse_arguments.hpp"
#include "io/files.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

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

/// Calls `visit(keyword, member)` for each row of the table.
void for_each_option(Options& options, const auto& visit) {
  for (const detail::OptionGroup& group : detail::option_table(options)) {
    for (const detail::Option& option : group.options) {
      std::string keyword = split_text(option.flags, ",").back();
      keyword.erase(0, keyword.starts_with("--no-") ? 5 : 2);
      std::ranges::replace(keyword, '-', '_');
      std::visit([&](auto* member) { visit(keyword.c_str(), *member); }, option.member);
    }
  }
}

/// A value of each option's type, by keyword.
nb::dict option_examples() {
  nb::dict examples;
  Options options;
  for_each_option(options, [&]<typename Member>(const char* keyword, Member& member) {
    if constexpr (requires { member.has_value(); }) member.emplace();
    examples[keyword] = member;
  });
  return examples;
}

Request to_request(const nb::dict& given) {
  Request request(to_options(given));
  // Numbers cross as text, which keeps all 64 bits of an integer.
  for (const auto& [name, numbers] : nb::cast<std::map<std::string, std::string>>(given["values"])) {
    request.pins.values[name] = parse_pins({}, {}, {"values=" + numbers}).values.at("values");
  }
  return request;
}

std::pair<std::vector<Rendered>, std::string> check_targets(const Source& source, const Strings& specs,
                                                            const Request& request, const std::string& page) {
  const std::vector<Report> reports = check_model(source, request, specs, page);
  std::vector<Rendered> rendered;
  for (const Report& report : reports) rendered.push_back(render(report));
  return {rendered, overview_text(reports, {})};
}

}  // namespace

Options to_options(const nb::dict& given) {
  Options options;
  const auto read = [&]<typename Member>(const char* keyword, Member& member) {
    if (given.contains(keyword)) member = nb::cast<Member>(given[keyword]);
  };
  for_each_option(options, read);
  read("target", options.target);
  read("shapes", options.shapes);
  read("dims", options.dims);
  if (given.contains("inputs")) options.inputs = from_python(given["inputs"]);
  return options;
}

void bind_commands(nb::module_& module) {
  module.def("check", [](nb::handle model, const Strings& specs, const nb::dict& request, const std::string& page) {
    return released(
        [&, source = to_source(model), r = to_request(request)] { return check_targets(source, specs, r, page); });
  });
  module.def("fit", [](nb::handle model, const std::string& folder, const nb::dict& request) {
    return released(
        [&, source = to_source(model), r = to_request(request)] { return render(fit_model(source, r, folder)); });
  });
  module.def("cut",
             [](nb::handle model, const std::string& folder, Strings start, Strings end, const nb::dict& request) {
               const CutPoints points{std::move(start), std::move(end)};
               return released([&, source = to_source(model), r = to_request(request)] {
                 return render(cut_model(source, points, r, folder));
               });
             });
  module.def("verify", [](nb::handle original, nb::handle fitted, const nb::dict& request) {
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
  module.attr("option_examples") = option_examples();
}

}  // namespace onnxfit::python
