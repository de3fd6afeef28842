#pragma once

#include "partition/partition.hpp"

namespace onnxfit {

/// Like `partition`, but device stages that are not worth their crossings return to the host. If next to no work would
/// be left on the device, all of it does. The notes say so. `maximal_cut` turns both off.
Partition worthwhile_partition(const Model& model, const Target& target, const RunsOnDevice& runs_on_device,
                               const PartitionOptions& options);

}  // namespace onnxfit
