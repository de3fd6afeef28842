#include "driver/check.hpp"

#include <atomic>
#include <filesystem>

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/coverage.hpp"
#include "driver/defaults.hpp"
#include "driver/describe.hpp"
#include "driver/output_bundle.hpp"
#include "driver/parse_arguments.hpp"
#include "io/files.hpp"
#include "partition/default_inputs.hpp"
#include "report/html.hpp"

namespace onnxfit {
namespace {

/// Each holds its own copies of the graph.
constexpr size_t most_threads = 4;

bool is_better(const Fitting& a, const Fitting& b) {
  return a.fits && (!b.fits || a.obstacles.size() < b.obstacles.size());
}

/// A page replaces only another page.
void check_page_name(const std::string& path, const Strings& inputs) {
  const std::string name = lower_case(path);
  std::error_code error;
  const bool has_contents =
      std::filesystem::is_regular_file(path, error) && std::filesystem::file_size(path, error) > 0;
  bool precious = name.ends_with(".onnx") || name.ends_with(".data");
  precious = precious || (has_contents && !name.ends_with(".html") && !name.ends_with(".htm"));
  for (const std::string& input : inputs) precious = precious || same_file(path, input);
  if (precious) fail("the report would take the place of {}; name an HTML file", in_quotes(path));
}

}  // namespace

Checker::Checker(Source source, Request request)
    : source_(std::move(source)),
      request_(std::move(request)),
      written_(source_.read(&data_files_)),
      defaults_(default_values(written_)),
      imported_(import_with_defaults(written_, defaults_, {})) {
  validate(request_);
  if (!request_.pins.empty()) pinned_ = import_with_defaults(written_, defaults_, request_.pins);
}

const Assumption* Checker::assumption() {
  std::call_once(assuming_, [&] {
    assumption_ = assume_shapes(with_defaults_as_inputs(written_, defaults_), requested(), request_.pins);
  });
  return assumption_ ? &*assumption_ : nullptr;
}

std::optional<Fitting> Checker::try_fitting(const CanonicalModel& imported, const Target& target,
                                            Strings& notes) const {
  try {
    return fit_keeping_defaults(imported, defaults_, target, fitting_options(request_));
  } catch (const Error& error) {
    notes.push_back(fmt::format("fit would stop with an error: {}", error.what()));
    return std::nullopt;
  }
}

std::optional<Fitting> Checker::forecast(Report& report, const Target& target) {
  const std::vector<Port> open = open_inputs(requested());
  const Coverage& before = report.pinned ? *report.pinned : *report.as_is;
  const size_t dynamic_nodes = open.empty() ? 0 : count_dynamic_nodes(before);
  // When most nodes are refused for their sizes, fitting is hopeless, and slow to prove so.
  const bool hopeless = 2 * dynamic_nodes > before.nodes;

  std::optional<Fitting> fitting;
  if (!hopeless || !assumption()) {
    fitting = try_fitting(requested(), target, report.notes);
    if (!fitting || open.empty() || fitting->obstacles.empty()) return fitting;
    if (dynamic_nodes > 0) report.needs_shapes = open;
    if (!assumption()) return fitting;
  }
  std::optional<Fitting> assumed = try_fitting(assumption_->imported, target, report.notes);
  if (fitting && !(assumed && is_better(*assumed, *fitting))) return fitting;
  report.needs_shapes = open;
  report.assumed_shapes = assumption_->shapes;
  report.pinned = coverage_as_is(assumption_->imported, written_.opset(), target);
  return assumed;
}

std::string Checker::next_command(const Report& report, const Source& source, Request request,
                                  const Target& target) const {
  if (!report.after) return "";
  if (!report.assumed_shapes.empty()) request.pins = assumption_->pins;
  if (report.after->fit != Coverage::Fit::no) return fit_command(source, request, target);
  // Without the sizes, nothing better than the advice on them can be given.
  if (!report.needs_shapes.empty() && report.assumed_shapes.empty()) return "";
  const std::string hosted = command_after_refusal(source, request, target, report);
  return hosted.empty() ? overview_command(source, request) : hosted;
}

std::vector<Report> Checker::check(const Strings& specs, const std::string& page) {
  if (!page.empty()) {
    Request request = request_;
    request.target = specs.front();
    check_page_name(page, input_files(source_, data_files_, request));
    std::string html;
    Report report = check_target(specs.front(), &html);
    write_file(page, html);
    return {std::move(report)};
  }
  if (specs.size() == 1) return {check_target(specs.front(), nullptr)};

  std::vector<Report> reports(specs.size());
  std::atomic<size_t> done = 0;
  const auto check_one = [&](size_t i) {
    reports[i] = check_target(specs[i], nullptr);
    ++done;
  };
  const auto tick = [&] { report_progress(fmt::format("checked {} of {} targets", done.load(), specs.size())); };
  in_parallel(specs.size(), most_threads, check_one, tick);
  return reports;
}

Report Checker::check_target(const std::string& spec, std::string* html) {
  const Target target = load_target(spec, request_.overrides, written_);
  report_progress("checking for " + target.name());
  Report report{.model = summarize(source_, written_), .target = summarize(target, request_.overrides)};
  note_pinned_defaults(report.notes, defaults_, request_.pins);
  report.as_is = coverage_as_is(imported_, written_.opset(), target);
  if (pinned_) report.pinned = coverage_as_is(*pinned_, written_.opset(), target);

  const std::optional<Fitting> fitting = forecast(report, target);
  if (report.pinned) set_pinned_remedies(*report.as_is, *report.pinned);
  if (fitting) describe_fitting(report, *fitting, target);
  const bool fits = fitting && fitting->fits;
  if (fits) {
    const Plan plan = make_plan(fitting->model, fitting->partition, target.name());
    report.stages = summarize(plan, fitting->partition);
  }
  Request request = request_;
  request.target = spec;
  report.next = next_command(report, source_, request, target);

  if (html) {
    if (fits) describe_cuts(report, *fitting, target, fitting_options(request_).partition, {});
    const CanonicalModel& before = report.assumed_shapes.empty() ? requested() : assumption_->imported;
    Report page = report;
    request = without_directories(std::move(request));
    page.target.label = summarize(target, request.overrides).label;
    page.next = next_command(report, {file_name_of(source_.path)}, request, target);
    *html = report_html(std::move(page), before, fitting ? fitting->model : before,
                        fits ? fitting->partition : Partition{});
  }
  return report;
}

}  // namespace onnxfit
