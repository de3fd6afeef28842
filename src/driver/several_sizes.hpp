#pragma once

#include <functional>

#include "driver/destination.hpp"
#include "driver/request.hpp"
#include "report/report.hpp"

namespace onnxfit {

/// Calls `fit` for each size of --sizes, or once without it. Gives the first report, with a note on each of the
/// others, or that of a size that failed: then nothing is written.
Report fit_each_size(const Request& request, const std::function<Report(const Request&, Destination&)>& fit);

}  // namespace onnxfit
