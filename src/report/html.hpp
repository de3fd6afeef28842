#pragma once

#include <string>

#include "ir/model.hpp"
#include "partition/partition.hpp"
#include "report/report.hpp"

namespace onnxfit {

/// The two graphs that the page draws, as JSON. `original` is the user's model, imported with the pins behind
/// `Report::pinned`, if any. `partition` points into `fitted`, which is canonical; for `cut` it is the user's model as
/// written, without origins. After a refusal, `partition` has no stages.
std::string page_graphs(const Model& original, const Model& fitted, const Partition& partition);
/// Those and the report, which assets/scripts/model.js reads. It holds no '<', so it cannot end its element.
std::string page_data(const Report& report, std::string_view graphs);

/// report.html: one file that works offline. The report is redacted.
std::string report_html(Report report, std::string_view graphs);

}  // namespace onnxfit
