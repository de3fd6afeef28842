#include "rules/rules.hpp"

namespace onnxfit {

void add_layer_rules(Rules& /*rules*/) {}

}  // namespace onnxfit
