#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/model.hpp"
#include "rewrite/obstacle.hpp"
#include "target/target.hpp"
#include "verify/verify.hpp"

namespace onnxfit {

/// A table that a back end adds to the reports. `key` names it in JSON.
struct ReportTable {
  std::string key;
  std::string title;
  Strings columns;
  std::vector<Strings> rows;
};

struct Conversion {
  /// If there are any, the model is refused.
  std::vector<Obstacle> obstacles;
  Strings notes;
  std::vector<ReportTable> tables;
  /// The result is only within a stated bound of the original.
  bool approximate = false;
};

/// The one seam for targets that need more than a legal ONNX graph. A profile names its back end,
/// which fills in the steps that it needs and leaves the others as they are.
struct Backend {
  /// Takes the place of the passes that rewrite: rewrites a freshly imported model, and marks the
  /// nodes that stay on the host. On a refusal the model is left as it was.
  Conversion (*convert)(CanonicalModel& model, const Target& target, bool approximate) = nullptr;

  /// Compares the stages with the original.
  Verification (*verify)(const FileModel& original, const std::vector<const FileModel*>& stages,
                         const VerifyOptions& options) = onnxfit::verify;

  /// Files to write for a canonical device stage, by name. They go to a folder named after the
  /// back end: "mlpack", or "mlpack-<stage index>" when there are several device stages.
  std::map<std::string, Bytes> (*generate)(const CanonicalModel& stage) = nullptr;

  /// Why `generate` cannot give an output that is a constant or an input, or "" if it can. A profile sees only nodes.
  std::string (*output_fault)(const Graph& graph, const Value& output) = nullptr;

  /// If not, an input with a default value becomes a constant.
  bool takes_optional_inputs = true;
};

Backend finn_backend();
Backend mlpack_backend();

/// The back end that the target's profile names, or the default if it names none.
Backend backend_for(const Target& target);

}  // namespace onnxfit
