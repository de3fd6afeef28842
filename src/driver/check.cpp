#include <atomic>
#include <filesystem>
#include <mutex>

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/assume.hpp"
#include "driver/commands.hpp"
#include "driver/coverage.hpp"
#include "driver/defaults.hpp"
#include "driver/describe.hpp"
#include "driver/parse_arguments.hpp"
#include "io/files.hpp"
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

/// Checks one model on any number of targets, from several threads.
class Checker {
 public:
  Checker(const Source& source, const Request& request, FileModel written, bool checks_once)
      : source_(source),
        request_(request),
        written_(std::move(written)),
        model_(summarize(source, written_)),
        defaults_(default_values(written_)),
        imported_(import_with_defaults(written_, defaults_, {})) {
    if (!request.pins.empty()) pinned_ = import_with_defaults(written_, defaults_, request.pins);
    if (!open_inputs(requested()).empty()) return;
    written_ = {};
    if (checks_once && defaults_.empty()) expendable_ = pinned_ ? &*pinned_ : &imported_;
  }

  /// Draws the page too, unless `html` is null.
  Report check(const std::string& spec, const Target& target, std::string* html) {
    report_progress("checking for " + target.name());
    Report report{.model = model_, .target = summarize(target, request_)};
    note_pinned_defaults(report.notes, defaults_, request_.pins);
    report.as_is = coverage_as_is(imported_, model_.opset, target);
    if (pinned_) report.pinned = coverage_as_is(*pinned_, model_.opset, target);

    const std::optional<Fitting> fitting = forecast(report, target);
    if (report.pinned) set_pinned_remedies(*report.as_is, *report.pinned);
    if (fitting) describe_fitting(report, *fitting, target);
    const bool fits = fitting && fitting->fits;
    if (fits)
      report.stages = summarize(make_plan(fitting->model, fitting->partition, target.name()), fitting->partition);
    Request request = request_;
    request.target = spec;
    report.next = next_command(report, source_, request, target);
    if (!html) return report;

    if (fits) describe_cuts(report, *fitting, target, {request_}, {});
    const CanonicalModel& before = report.assumed_shapes.empty() ? requested() : assumption_->imported;
    Report page = report;
    request = without_directories(std::move(request));
    page.target.label = summarize(target, request).label;
    page.next = next_command(report, {file_name_of(source_.path)}, request, target);
    const Partition none;
    *html = report_html(std::move(page), page_graph(before, none),
                        page_graph(fitting ? fitting->model : before, fits ? fitting->partition : none));
    return report;
  }

 private:
  [[nodiscard]] const CanonicalModel& requested() const { return pinned_ ? *pinned_ : imported_; }

  /// Null if no common size suits the model.
  const Assumption* assumption() {
    std::call_once(assuming_, [&] { assumption_ = assume_shapes(written_, defaults_, requested(), request_.pins); });
    return assumption_ ? &*assumption_ : nullptr;
  }

  std::optional<Fitting> try_fitting(const CanonicalModel& imported, const Target& target, Strings& notes) const {
    try {
      return fit_keeping_defaults(imported, defaults_, target, {.request = request_, .expendable = expendable_});
    } catch (const Error& error) {
      notes.push_back(fmt::format("fit would stop with an error: {}", error.what()));
      return std::nullopt;
    }
  }

  /// Fits the model as `fit` would, under assumed sizes if dynamic ones stand in the way.
  std::optional<Fitting> forecast(Report& report, const Target& target) {
    const std::vector<Port> open = open_inputs(requested());
    const Coverage& before = report.before();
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
    report.pinned = coverage_as_is(assumption_->imported, model_.opset, target);
    return assumed;
  }

  [[nodiscard]] std::string next_command(const Report& report, const Source& source, Request request,
                                         const Target& target) const {
    if (!report.after) return "";
    if (!report.assumed_shapes.empty()) request.pins = assumption_->pins;
    if (report.after->fit != Coverage::Fit::no) return fit_command(source, request, target);
    // Without the sizes, nothing better than the advice on them can be given.
    if (!report.needs_shapes.empty() && report.assumed_shapes.empty()) return "";
    const std::string hosted = command_after_refusal(source, request, target, report);
    return hosted.empty() ? overview_command(source, request) : hosted;
  }

  const Source& source_;
  const Request& request_;
  /// Empty unless sizes may have to be assumed.
  FileModel written_;
  ModelSummary model_;
  NamedTensors defaults_;
  CanonicalModel imported_;
  std::optional<CanonicalModel> pinned_;
  CanonicalModel* expendable_ = nullptr;
  std::once_flag assuming_;
  std::optional<Assumption> assumption_;
};

}  // namespace

std::vector<Report> check_model(const Source& source, const Request& request, const Strings& specs,
                                const std::string& page) {
  Strings data_files;
  FileModel written = source.read(&data_files);
  const auto for_each_target = [&](const auto& work) {
    if (specs.size() == 1) return work(0);
    std::atomic<size_t> done = 0;
    const auto tick = [&] { report_progress(fmt::format("{} of {} targets", done.load(), specs.size())); };
    in_parallel(specs.size(), most_threads, [&](size_t i) { work(i), ++done; }, tick);
  };
  if (!page.empty()) {
    Options options = request;
    options.target = specs.front();
    check_page_name(page, input_files(source, data_files, options));
  }
  std::vector<std::optional<Target>> targets(specs.size());
  for_each_target([&](size_t i) { targets[i] = load_target(specs[i], request, written); });

  Checker checker(source, request, std::move(written), specs.size() == 1 && page.empty());
  std::vector<Report> reports(specs.size());
  std::string html;
  for_each_target([&](size_t i) { reports[i] = checker.check(specs[i], *targets[i], page.empty() ? nullptr : &html); });
  if (!page.empty()) write_file(page, html);
  return reports;
}

}  // namespace onnxfit
