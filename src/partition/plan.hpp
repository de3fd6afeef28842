#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ops/pins.hpp"
#include "ops/state.hpp"
#include "partition/partition.hpp"
#include "target/device_runtime.hpp"

// plan.json: see docs/plan.md.
namespace onnxfit {

inline constexpr int plan_format = 1;
inline constexpr const char* plan_file_name = "plan.json";

/// `onnx` is the model's own order of axes. `nhwc` is a 4-D tensor with axis 1 moved last.
enum class Layout : uint8_t { onnx, nhwc };
std::string_view layout_name(Layout layout);
/// Also takes "nchw" for `onnx`. Throws `Error`.
Layout parse_layout(std::string_view name);
std::string_view place_name(Place place);
/// A sequence, a map or an optional, whose details only its model has.
inline constexpr std::string_view other_type = "other";
/// A tensor's element type, or `other_type`.
std::string_view type_name(const Type& type);

/// The contract for one tensor that enters or leaves a stage.
struct Port {
  std::string name;
  /// With the axes in `layout`.
  Type type;
  Layout layout = Layout::onnx;
};

/// False only if what is known of the two rules out that one tensor has both.
bool types_agree(const Type& a, const Type& b);

struct PlanStage {
  std::string file;
  Place place = Place::host;
  /// In the order of the stage's file.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The user's nodes that read the inputs, and that produce the outputs.
  Strings start_nodes;
  Strings end_nodes;
  /// Those of the plan's that it reads. Its file holds their defaults.
  std::vector<Port> optional_inputs;
};

struct Plan {
  /// What verification found when the folder was written.
  struct Verification {
    /// As in `status_name`.
    std::string status = "not_recorded";
    std::string summary = "plan.json does not say whether the result was verified";
  };

  std::string target = "onnx";
  std::string model = "model.onnx";
  /// The whole model's.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<PlanStage> stages;
  /// Inputs of the original that became constants, as in `Pins::values`.
  std::map<std::string, PinnedNumbers> pinned_values;
  /// Approximate rules were applied.
  bool approximate = false;
  /// All else that belongs to the folder, such as report.html and external data.
  Strings files;
  /// Inputs with a default value, which `inputs` leaves out.
  std::vector<Port> optional_inputs;
  /// Inputs of the original whose default value became a constant, because the target needs one.
  Strings pinned_defaults;
  Verification verification;
  /// The profile's, without its runner.
  DeviceRuntime runtime;
  /// If device stages were converted to float16, the relative error that this may cost.
  std::optional<double> float16_tolerance;
  std::vector<StateTensor> state;
  /// The slots of each cache among the state; 0 without any.
  int64_t cache_length = 0;
  /// The same model at further sizes. They have no `files` or `variants` of their own.
  std::vector<Plan> variants;
};

/// Names the stages "0-device.onnx" and so on; a single stage is the whole model's file.
/// With `Layout::nhwc`, pass each stage through `apply_layout` before it is written.
Plan make_plan(const Model& model, const Partition& partition, std::string target, Layout layout = Layout::onnx);

/// Lists what the plan has both ports for, of one type.
void record_state(Plan& plan, const std::vector<StateTensor>& state, int64_t cache_length);

std::string plan_json(const Plan& plan);
/// Throws `Error` naming the damaged field, or the tensor on which the stages disagree.
Plan parse_plan(std::string_view json);
/// `parse_plan` on a folder's plan.json. The other files are not touched.
Plan read_plan(const std::string& folder);

/// The path of a stage's file, which exists and is inside the folder. Throws `Error`.
std::string stage_path(const std::string& folder, const PlanStage& stage);
/// A stage's model as written. Throws `Error` unless its interface is the one that the plan promises.
FileModel read_stage(const std::string& folder, const PlanStage& stage, Strings* data_files = nullptr);

}  // namespace onnxfit
