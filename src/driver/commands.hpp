#pragma once

#include <string>
#include <vector>

#include "driver/request.hpp"
#include "partition/cut.hpp"
#include "report/report.hpp"

// What the commands do, for every front end. Bad input throws `Error`.
// A refusal is a report that did not succeed, and then nothing has been written.
namespace onnxfit {

/// A report for each of `specs`, which stand for `request.target`. The model is read and imported once.
/// If `page` names a file, there must be one spec, and its report is written there as HTML.
std::vector<Report> check_model(const Source& source, const Request& request, const Strings& specs,
                                const std::string& page = {});

Report fit_model(const Source& source, const Request& request, const std::string& folder);

/// A name that is neither a node's nor a tensor's may be a list with commas.
Report cut_model(const Source& source, const CutPoints& points, const Request& request, const std::string& folder);

/// `fitted` is a model, or a folder from `fit` or `cut`.
Verification verify_model(const Source& original, const Source& fitted, const Request& request);

}  // namespace onnxfit
