#include "ops/evaluate.hpp"

#include <fmt/format.h>

#include <unordered_set>

#include "base/limits.hpp"
#include "ops/work.hpp"

namespace onnxfit {

std::string passed_fold_limit(const Node& node) {
  for (const Value* output : node.outputs()) {
    const double bytes = output ? byte_estimate(*output) : 0;
    if (bytes <= limits::folded_growth) continue;
    if (bytes > limits::folded_bytes) {
      return fmt::format("{} passes the limit of {} GB on folded size", output->type.text(),
                         limits::folded_bytes >> 30U);
    }
    // Elements are counted, because a wider type adds none.
    double given = 0;
    std::unordered_set<std::string> seen;
    for (const Value* input : node.inputs()) {
      if (input && input->known && seen.insert(input->known->key()).second) given += element_estimate(*input);
    }
    if (bytes * (1 - (given / element_estimate(*output))) > limits::folded_growth) {
      return fmt::format("{} passes the limit of {} MB on what folding may add to its operands", output->type.text(),
                         limits::folded_growth >> 20U);
    }
  }
  return {};
}

}  // namespace onnxfit
