#pragma once

#include <string>

#include "ir/model.hpp"
#include "partition/partition.hpp"
#include "report/report.hpp"

namespace onnxfit {

/// report.html: one file that works offline. The report is redacted.
/// `original` is the user's model, imported with the pins behind `report.pinned`, if any. `partition`
/// points into `fitted`, which is canonical; for `cut` it is the user's model as written, without origins.
/// After a refusal, `partition` has no stages.
std::string report_html(Report report, const Model& original, const Model& fitted, const Partition& partition);

}  // namespace onnxfit
