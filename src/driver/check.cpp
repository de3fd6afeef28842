#include <array>
#include <atomic>
#include <mutex>

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/app_edges.hpp"
#include "driver/assume.hpp"
#include "driver/cache_length.hpp"
#include "driver/commands.hpp"
#include "driver/coverage.hpp"
#include "driver/defaults.hpp"
#include "driver/describe.hpp"
#include "driver/inner_shapes.hpp"
#include "driver/measure.hpp"
#include "driver/parse_arguments.hpp"
#include "driver/quantize.hpp"
#include "io/files.hpp"
#include "ops/traits.hpp"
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
  const bool has_contents = fs::is_regular_file(Path(path), error) && fs::file_size(Path(path), error) > 0;
  bool precious = name.ends_with(".onnx") || name.ends_with(".data");
  precious = precious || (has_contents && !name.ends_with(".html") && !name.ends_with(".htm"));
  for (const std::string& input : inputs) precious = precious || same_file(path, input);
  if (precious) fail("the report would take the place of {}; name an HTML file", in_quotes(path));
}

std::string next_command(const Report& report, const Source& source, const Request& request, const Target& target) {
  if (!report.after) return "";
  if (report.after->fit != Coverage::Fit::no) return fit_command(source, request, target);
  // Without the sizes, nothing better than the advice on them can be given.
  if (!report.needs_shapes.empty() && !report.assumes()) return "";
  const std::string hosted = command_after_refusal(source, request, target, report);
  return hosted.empty() ? overview_command(source, request) : hosted;
}

void set_commands(Report& report, const Source& source, const Request& request, const Target& target) {
  report.next = next_command(report, source, request, target);
  report.next_with_inner_shapes = inner_shapes_command(source, request, target, report);
}

/// Checks one model on any number of targets, from several threads.
class Checker {
 public:
  Checker(const Source& source, const Request& request, FileModel written, Strings notes, bool checks_once)
      : source_(source),
        request_(request),
        written_(std::move(written)),
        model_(summarize(source, written_)),
        defaults_(default_values(written_)),
        imported_(import_with_defaults(written_, defaults_, {})),
        notes_(std::move(notes)) {
    if (request.cache_length) written_ = with_fixed_caches(written_, request.pins, *request.cache_length).model;
    if (!request.pins.empty() || request.cache_length) pinned_ = import_or_advise(written_, defaults_, request.pins);
    note_pinned_defaults(notes_, defaults_, request.pins);
    samples_ = read_samples(request, written_, requested(), notes_);
    switches_ = switch_inputs(*requested().graph);
    if (!open_inputs(requested()).empty() || !switches_.empty()) return;
    written_ = {};
    is_expendable_ = checks_once && defaults_.empty() && data_sized_values(*requested().graph).empty();
  }

  /// Draws the page too, unless `html` is null.
  Report check(const std::string& spec, const Target& target, std::string* html) {
    report_progress("checking for " + target.name());
    Report report{.model = model_, .target = summarize(target, request_), .notes = notes_};
    Work work = work_of(imported_, report);
    report.as_is = coverage_as_is(imported_, work, model_.opset, target);
    const auto describe_pinned = [&](const CanonicalModel& model) {
      work = work_of(model, report);
      report.pinned = coverage_as_is(model, work, model_.opset, target);
    };
    if (pinned_) describe_pinned(*pinned_);
    check_inner_shapes(request_.inner_shapes, work.measured_dims());

    const auto [fitting, assumed] = forecast(report, target);
    const CanonicalModel& before = assumed ? assumed->imported : requested();
    if (assumed) describe_pinned(before);
    if (report.pinned) set_pinned_remedies(*report.as_is, *report.pinned);
    offer_inner_shapes(report, before, work, request_);
    if (fitting) work = work_of(fitting->model, report);
    if (fitting) describe_fitting(report, *fitting, work, target);
    const bool fits = fitting && fitting->fits;
    if (fits)
      report.stages = summarize(make_plan(fitting->model, fitting->partition, target.name()), fitting->partition, work);
    Request request = request_;
    request.target = spec;
    if (assumed) request.pins = assumed->pins;
    set_commands(report, source_, request, target);
    if (!html) return report;

    if (fits) describe_cuts(report, *fitting, target, {request_}, {});
    Report page = report;
    request = without_directories(std::move(request));
    page.target.label = summarize(target, request).label;
    set_commands(page, {file_name_of(source_.path)}, request, target);
    const Partition none;
    *html = report_html(std::move(page), page_graph(before, none),
                        page_graph(fitting ? fitting->model : before, fits ? fitting->partition : none));
    return report;
  }

 private:
  struct Forecast {
    std::optional<Fitting> fitting;
    /// Null if it rests on the user's pins alone.
    const Assumption* assumed = nullptr;
  };

  CanonicalModel& requested() { return pinned_ ? *pinned_ : imported_; }

  Work work_of(const CanonicalModel& model, Report& report) const {
    return {model, samples_.complete_feeds(model), report.notes};
  }

  /// Null if no common size suits the model.
  const Assumption* assumption(bool takes_one_branch) {
    auto& [once, result] = assumptions_.at(takes_one_branch ? 1 : 0);
    std::call_once(once, [&] {
      Pins pins = request_.pins;
      for (const auto& [name, value] : switches_) {
        if (takes_one_branch) pins.values[name] = {*value};
      }
      result = assume_shapes(written_, defaults_, requested(), pins, samples_.first_feed());
    });
    return result ? &*result : nullptr;
  }

  /// Whether the target refuses a branch that --value would settle.
  [[nodiscard]] bool needs_values(const Coverage& before) const {
    const auto is_branch = [](const std::string& op) { return has(OpId::intern(op), Trait::branch); };
    return !switches_.empty() &&
           std::ranges::all_of(switches_, [](const auto& entry) { return entry.second.has_value(); }) &&
           std::ranges::any_of(before.blockers,
                               [&](const Blocker& found) { return std::ranges::any_of(found.ops, is_branch); });
  }

  std::optional<Fitting> try_fitting(const CanonicalModel& imported, const Target& target, Strings& notes) {
    try {
      return fit_keeping_defaults(imported, defaults_, target,
                                  {.request = request_, .expendable = is_expendable_ ? &requested() : nullptr});
    } catch (const Error& error) {
      add_note(notes, fmt::format("fit would stop with an error: {}", error.what()));
      return std::nullopt;
    }
  }

  /// Fits the model as `fit` would, under assumed pins if dynamic sizes or branches stand in the way.
  Forecast forecast(Report& report, const Target& target) {
    const std::vector<Port> open = open_inputs(requested());
    const size_t dynamic_nodes = open.empty() ? 0 : count_dynamic_nodes(report.before());
    const bool takes_one_branch = needs_values(report.before()) && assumption(true);
    // When most nodes are refused for their sizes, fitting is hopeless, and slow to prove so.
    const bool hopeless = 2 * dynamic_nodes > report.before().nodes;

    std::optional<Fitting> fitting;
    if (!hopeless || !assumption(takes_one_branch)) {
      fitting = try_fitting(requested(), target, report.notes);
      if (!fitting || (open.empty() && !takes_one_branch) || fitting->obstacles.empty()) return {std::move(fitting)};
      if (dynamic_nodes > 0) ask_for_shapes(report, open);
    }
    const Assumption* assumed = assumption(takes_one_branch);
    std::optional<Fitting> better = assumed ? try_fitting(assumed->imported, target, report.notes) : std::nullopt;
    // If neither fits, the one with sizes shows what else is in the way.
    const bool tells_more = fitting && !fitting->fits && dynamic_nodes > 0;
    if (fitting && !(better && (tells_more || is_better(*better, *fitting)))) return {std::move(fitting)};
    ask_for_shapes(report, open);
    report.assumed_shapes = assumed->shapes;
    for (const auto& [name, value] : takes_one_branch ? switches_ : decltype(switches_)()) {
      report.assumed_values[name] = *value;
      report.notes.push_back(fmt::format(
          "The input {} chooses a branch. --value {}={} keeps that one only; fit once for each value that you pass.",
          in_quotes(name), name, *value));
    }
    return {std::move(better), assumed};
  }

  const Source& source_;
  const Request& request_;
  /// Empty unless pins may have to be assumed.
  FileModel written_;
  ModelSummary model_;
  NamedTensors defaults_;
  CanonicalModel imported_;
  std::optional<CanonicalModel> pinned_;
  /// Those that every target gets.
  Strings notes_;
  Samples samples_;
  std::map<std::string, std::optional<double>> switches_;
  bool is_expendable_ = false;
  /// Without and with values for the switches.
  std::array<std::pair<std::once_flag, std::optional<Assumption>>, 2> assumptions_;
};

}  // namespace

std::vector<Report> check_model(const Source& source, const Request& request, const Strings& specs,
                                const std::string& page) {
  Strings data_files;
  Strings edge_notes;
  FileModel written = with_app_edges(source.read(&data_files), request, edge_notes);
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

  if (specs.size() == 1) require_precision(*targets.front(), request);

  Checker checker(source, request, std::move(written), std::move(edge_notes), specs.size() == 1 && page.empty());
  std::vector<Report> reports(specs.size());
  std::string html;
  for_each_target([&](size_t i) { reports[i] = checker.check(specs[i], *targets[i], page.empty() ? nullptr : &html); });
  if (!page.empty()) write_file(page, html);
  return reports;
}

}  // namespace onnxfit
