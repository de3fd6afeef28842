#include "calibration/observe.hpp"

#include <fmt/format.h>

#include <set>

#include "base/progress.hpp"
#include "io/stacks.hpp"
#include "numerics/instrument.hpp"
#include "ops/opsets/export.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit::calibration {

std::vector<NamedTensors> spread_over(Feeds feeds, size_t count) {
  count = std::min(count, feeds.size());
  std::vector<NamedTensors> chosen;
  for (size_t i = 0; i < count; ++i) chosen.push_back(feeds[i * feeds.size() / count]);
  return chosen;
}

void observe(const CanonicalModel& model, const Strings& names, Feeds feeds, std::string_view activity,
             const std::function<void(const NamedTensors&)>& visit, const std::function<bool()>& is_done) {
  std::set<std::string> inner(names.begin(), names.end());
  for (const Value* input : model.graph->inputs()) inner.erase(input->name);
  std::optional<IsolatedSession> session;
  if (!inner.empty()) {
    const CanonicalModel tapped = model.clone();
    instrument(*tapped.graph, {.watched = {inner.begin(), inner.end()}, .nothing_else = true});
    session.emplace(export_model(tapped), 0);
  }
  for (size_t i = 0; i < feeds.size() && !(is_done && is_done()); ++i) {
    report_progress(fmt::format("{}: sample {} of {}", activity, i + 1, feeds.size()));
    NamedTensors tensors;
    for (const auto& [name, sample] : feeds[i]) tensors.emplace(name, loaded(sample));
    if (session) tensors.merge(session->run(tensors));
    visit(tensors);
  }
}

}  // namespace onnxfit::calibration
