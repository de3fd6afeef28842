#pragma once

#include <string_view>

#include "precision/simulation.hpp"
#include "target/target.hpp"

// Between float32 and float16 as the types of a file.
namespace onnxfit::float16 {

/// For `Origin::rules`.
inline constexpr std::string_view conversion_name = "float16-convert";
inline constexpr std::string_view widening_name = "float16-widen";

/// Of `nodes`, keeps those that gain from float16 types, and that the target takes with them and with their Casts.
void keep_convertible(NodeSet& nodes, const CanonicalModel& model, const Partition& partition, const Target& target,
                      int opset);

struct Conversion {
  CanonicalModel model;
  Partition partition;
  size_t casts = 0;
};
/// A copy in which `nodes` have float16 types. The inputs and outputs of the model and of its stages keep theirs.
Conversion converted(const CanonicalModel& model, const Partition& partition, const NodeSet& nodes);

/// Other than Casts, in the main graph.
bool has_float16_nodes(const CanonicalModel& model);
/// A copy in which they compute in float32.
CanonicalModel widened(const CanonicalModel& model);

}  // namespace onnxfit::float16
