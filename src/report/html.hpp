#pragma once

#include <string>

#include "ir/model.hpp"
#include "partition/partition.hpp"
#include "report/report.hpp"

namespace onnxfit {

/// A graph as the page draws it, in JSON. `partition` points into it, or has no stages.
std::string page_graph(const Model& model, const Partition& partition);
/// All that assets/scripts/model.js reads but for the graphs. Neither holds a '<', so they cannot end their element.
std::string page_data(const Report& report);

/// report.html: one file that works offline. The report is redacted. `before` draws the user's model, imported with the
/// pins behind `report.pinned`, if any. `after` draws the fitted one; for `cut`, the model as written, without origins.
std::string report_html(Report report, std::string_view before, std::string_view after);

}  // namespace onnxfit
