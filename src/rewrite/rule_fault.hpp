#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "ir/model.hpp"
#include "ops/evaluate.hpp"

namespace onnxfit {

/// A rule built an invalid graph. That is a fault of onnxfit, unless the node was invalid in a way that inference
/// does not see.
class RuleFault : public std::logic_error {
 public:
  RuleFault(std::string_view rule, const Node& node, const std::string& problem);

  /// Throws an `Error` about the user's model if `evaluator` cannot run the node.
  void blame_invalid_node(const Evaluator& evaluator) const;

 private:
  std::string label_;
  std::string problem_;
  /// The node alone, on zeros.
  std::shared_ptr<CanonicalModel> model_;
};

}  // namespace onnxfit
