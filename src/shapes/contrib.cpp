#include "shapes/contrib.hpp"

namespace onnxfit {

bool infer_contrib(Node& node) {
  if (!node.is_any("com.microsoft:Gelu com.microsoft:FastGelu com.microsoft:BiasGelu com.microsoft:QuickGelu") ||
      !node.input(0) || !node.output()) {
    return false;
  }
  node.output()->type = node.input(0)->type;
  return true;
}

}  // namespace onnxfit
