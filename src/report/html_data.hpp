#pragma once

#include <string>

#include "ir/model.hpp"
#include "partition/partition.hpp"
#include "report/report.hpp"

namespace onnxfit {

/// The JSON that the page's script draws, which assets/scripts/model.js reads. It holds no '<', so it
/// cannot end its element. The arguments are those of `report_html`.
std::string page_data(const Report& report, const Model& original, const Model& fitted, const Partition& partition);

}  // namespace onnxfit
