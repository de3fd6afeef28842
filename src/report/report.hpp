#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/backend.hpp"
#include "calibration/results.hpp"
#include "confirm/results.hpp"
#include "partition/boundary.hpp"
#include "partition/latency.hpp"
#include "partition/plan.hpp"
#include "precision/result.hpp"
#include "quant/loss.hpp"
#include "rewrite/obstacle.hpp"
#include "target/profile.hpp"
#include "target/target.hpp"
#include "verify/verify.hpp"

// What the commands found, as plain data. Text, JSON and HTML are renderings of it.
// Names are raw: each rendering escapes them in its own way.
namespace onnxfit {

struct ModelSummary {
  /// As the user gave it; empty for a model in memory.
  std::string path;
  /// As written, with those inside bodies.
  size_t nodes = 0;
  int opset = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct TargetSummary {
  std::string name = "onnx";
  std::string version;
  /// The name with the user's overrides: "nnapi --deny Erf".
  std::string label;
  Standing standing = Standing::unstated;
  Strings caveats;
  bool host_fallback = false;
};

/// Whether an amount of work rests on sizes that depend on the data. The later, the less is known.
enum class DataSizes : uint8_t { none, measured, unknown };

/// Nodes that the target refuses for one reason.
struct Blocker {
  struct Instance {
    /// The user's name for the node.
    std::string name;
    std::string op;
    /// As in `Legality`.
    std::string found;
    /// As in `Origin::nodes`.
    std::vector<uint32_t> origins;
  };

  /// What becomes of these nodes; the worst case, if they differ.
  enum class Remedy : uint8_t { unknown, pinned, rewritten, host, none };

  Legality::Cause cause = Legality::Cause::none;
  std::string need;
  /// The most frequent first.
  Strings ops;
  /// Empty when the fault is the whole model's, such as its opset.
  std::vector<Instance> nodes;
  /// How many partitions it costs.
  size_t partitions = 0;
  Remedy remedy = Remedy::unknown;
  /// How many of the nodes go to the host.
  size_t host_nodes = 0;
};

/// How much of a model a target runs.
struct Coverage {
  enum class Fit : uint8_t {
    no,
    /// In stages, some of them on the host. Only `fit` gets there.
    with_host,
    whole,
  };

  Fit fit = Fit::no;
  /// On the device.
  size_t partitions = 0;
  size_t nodes = 0;
  size_t device_nodes = 0;
  /// Dynamic sizes count as 1.
  double multiply_adds = 0;
  double device_multiply_adds = 0;
  DataSizes data_sizes = DataSizes::none;
  /// The costliest first. Empty after `fit`: see `Report::obstacles`.
  std::vector<Blocker> blockers;
};

struct StageSummary {
  PlanStage plan;
  size_t nodes = 0;
  double multiply_adds = 0;
  DataSizes data_sizes = DataSizes::none;
  /// The vendor's command for it, quoted for a shell. May be empty.
  std::string compile_command;
};

/// One model on one target.
struct Report {
  enum class Command : uint8_t { check, fit, cut };
  enum class Data : uint8_t { none, samples, seeded };

  Command command = Command::check;
  ModelSummary model;
  TargetSummary target;

  /// `check` has `as_is`, and `pinned` if there are pins, given or assumed. `fit` has one of the two.
  std::optional<Coverage> as_is;
  std::optional<Coverage> pinned;
  /// Absent if fitting failed with an error, which is then among the notes.
  std::optional<Coverage> after;

  /// Inputs whose dynamic sizes keep work off the device.
  std::vector<Port> needs_shapes;
  /// What `check` made up for those, in order to forecast `pinned` and `after`.
  std::map<std::string, Ints> assumed_shapes;
  /// The same for inputs that choose a branch.
  std::map<std::string, double> assumed_values;
  /// The flags that `needs_shapes` asks for, with N for each size.
  std::string size_flags;
  /// Inner tensors with sizes that depend on the data, behind which most of the work lies. Measured, or made up.
  std::map<std::string, Ints> inner_shapes;

  /// What no rewrite makes legal, with like ones merged.
  std::vector<Obstacle> obstacles;
  std::map<std::string, size_t> applied_rules;
  bool approximate = false;
  /// Part of `after`.
  std::optional<QuantizationLoss> dequantized;
  std::optional<Float16Result> float16;
  /// Only if `fit` quantized.
  std::optional<Quantization> quantization;

  /// The constants that the device stages read. One that several stages read counts for each.
  size_t device_weight_bytes = 0;
  /// These three are empty after a refusal.
  std::vector<StageSummary> stages;
  std::vector<Boundary> boundaries;
  std::optional<LatencyEstimate> latency;
  /// What the boundaries were measured on.
  Data measured_on = Data::none;

  std::vector<ReportTable> tables;
  Strings notes;
  /// Absent for `check`, and after a refusal.
  std::optional<Verification> verification;
  /// Only with --confirm.
  std::optional<Confirmation> confirmation;
  /// Empty unless it was written.
  std::string folder;
  /// What a back end generated beside the models, by its path in the folder.
  Strings generated_files;
  /// The command to run next, quoted for a shell. May be empty.
  std::string next;
  /// The command that also pins `inner_shapes`.
  std::string next_with_inner_shapes;

  /// Exit status 0: for `check`, it fits as it is; otherwise, the folder was written.
  [[nodiscard]] bool succeeded() const;
  /// What stands between the user's file and the device: the blockers that pins remove, then the others.
  [[nodiscard]] std::vector<const Blocker*> blockers() const;
  /// The model that was fitted, before any rewrite.
  Coverage& before() { return pinned ? *pinned : *as_is; }
  /// The least that is known in any `Coverage` of the model that was fitted.
  [[nodiscard]] DataSizes data_sizes() const;
  [[nodiscard]] bool assumes() const { return !assumed_shapes.empty() || !assumed_values.empty(); }
  [[nodiscard]] bool has_final_obstacle() const;

  /// Calls `field(name, value)` for each field of the JSON, in order. A third argument is a note for the text report.
  void for_each_field(const auto& field) const {
    field("ok", succeeded());
    field("model", model);
    field("target", target);
    field("as_is", as_is);
    field("pinned", pinned);
    field("after_fit", after);
    field("dequantized", dequantized);
    field("float16", float16);
    field("data_sizes", data_sizes());
    field("quantization", quantization);
    field("needs_shapes", needs_shapes);
    field("assumed_shapes", assumed_shapes);
    field("assumed_values", assumed_values);
    field("size_flags", size_flags);
    field("inner_shapes", inner_shapes);
    field("blockers", blockers());
    field("obstacles", obstacles);
    field("rules", applied_rules);
    field("approximate", approximate);
    field("stages", stages);
    field("boundaries", boundaries);
    field("measured_on", measured_on);
    field("latency_estimate", latency, latency ? latency->text() : "");
    field("device_weight_bytes", device_weight_bytes,
          device_weight_bytes < 1000000
              ? ""
              : fmt::format("The device holds {} MB of weights.", device_weight_bytes / 1000000));
    field("tables", tables);
    field("notes", notes);
    field("verification", verification);
    field("confirmation", confirmation);
    field("folder", folder);
    field("generated_files", generated_files);
    field("next", next);
    field("next_with_inner_shapes", next_with_inner_shapes);
  }
};

struct RunReport {
  struct Stage {
    std::string file;
    std::string place;
    double mean_ms = 0;
    double fastest_ms = 0;
  };

  size_t runs = 0;
  std::vector<Stage> stages;
  /// The mean of a whole run, with the hand-overs between stages.
  double total_ms = 0;
  std::vector<Port> outputs;
  /// Where the outputs went; empty if nowhere.
  std::string saved;
  Plan::Verification verification;
};

/// As JSON spells them.
std::string_view cause_name(Legality::Cause cause);
std::string_view remedy_name(Blocker::Remedy remedy);
std::string_view fit_name(Coverage::Fit fit);
std::string_view status_name(Verification::Status status);

}  // namespace onnxfit
