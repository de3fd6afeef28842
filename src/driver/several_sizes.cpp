#include "driver/several_sizes.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

std::pair<std::string, Ints> parse_sizes_option(const Request& request) {
  const size_t mark = request.sizes.rfind('=');
  Ints sizes;
  for (const std::string& word : split_text(mark == std::string::npos ? "" : request.sizes.substr(mark + 1), ",")) {
    sizes.push_back(parse_number<int64_t>(word).value_or(0));
  }
  if (sizes.empty() || std::ranges::min(sizes) < 1 || std::set(sizes.begin(), sizes.end()).size() < sizes.size()) {
    fail("--sizes needs a dimension and different sizes, as in tokens=16,1, but got {}", in_quotes(request.sizes));
  }
  std::string name = request.sizes.substr(0, mark);
  if (request.pins.dims.contains(name)) fail("{} is given both with --dim and with --sizes", in_quotes(name));
  if (request.confirm) fail("--confirm takes one size at a time: give it --dim in place of --sizes");
  return {std::move(name), std::move(sizes)};
}

void add_report(Report& first, const Report& other, const std::string& size) {
  Strings stages;
  for (const auto& stage : other.stages) {
    stages.push_back(fmt::format("{} ({})", stage.plan.file, place_name(stage.plan.place)));
  }
  first.notes.push_back(
      fmt::format("For {} the folder has {}: {}.", size, join(stages, ", "), other.verification->summary));
  for (const std::string& note : other.notes) {
    if (std::ranges::count(first.notes, note) == 0) first.notes.push_back(note);
  }
  if (first.verification->status == Verification::Status::matches &&
      other.verification->status != first.verification->status) {
    first.verification = other.verification;
    first.verification->summary = fmt::format("for {}, {}", size, other.verification->summary);
  }
}

}  // namespace

Report fit_each_size(const Request& request, const std::function<Report(const Request&, Destination&)>& fit) {
  if (request.sizes.empty()) {
    Destination destination;
    return fit(request, destination);
  }
  const auto [name, sizes] = parse_sizes_option(request);
  Destination destination(sizes);
  Request single = request;
  single.sizes.clear();
  std::optional<Report> first;
  for (const int64_t size : sizes) {
    single.pins.dims[name] = size;
    const std::string label = fmt::format("{}={}", printable(name), size);
    Report report = naming_errors("with " + label, [&] { return fit(single, destination); });
    if (report.folder.empty()) {
      report.notes.push_back(fmt::format("This is for {}. No size is written unless all are.", label));
      return report;
    }
    if (first) add_report(*first, report, label);
    if (!first) first = std::move(report);
  }
  first->notes.emplace_back("The models keep their weights in weights.data, which must stay beside them.");
  return *std::move(first);
}

}  // namespace onnxfit
